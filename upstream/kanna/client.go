package kanna

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"
)

const (
	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 2 * time.Second
	slowFactor   = 6
)

var errClosed = errors.New("the connection to Kanna has been closed for good")

// client keeps one signed-in connection to Kanna.
type client struct {
	origin  string
	timeout time.Duration
	log     *slog.Logger
	web     *http.Client
	session *session
	dials   singleflight.Group
	ctx     context.Context // ends on close
	cancel  context.CancelCauseFunc

	mu     sync.Mutex
	socket *socket // the latest, alive or not

	// Only dial uses these, one call at a time.
	backoff  time.Duration
	nextDial time.Time
}

func newClient(origin, password string, timeout time.Duration, log *slog.Logger) *client {
	web := &http.Client{
		Transport:     &http.Transport{IdleConnTimeout: 5 * time.Second}, // shorter than Kanna's, so that no request meets a closing connection
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	c := &client{origin: origin, timeout: timeout, log: log, web: web, session: newSession(origin, password, web)}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

func (c *client) close() {
	c.cancel(errClosed)
	c.web.CloseIdleConnections()
}

func (c *client) latest() *socket {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.socket
}

// connect returns a live socket. Callers share one attempt to make it.
func (c *client) connect(ctx context.Context) (*socket, error) {
	if s := c.latest(); s != nil && s.alive() {
		return s, nil
	}
	select {
	case attempt := <-c.dials.DoChan("", func() (any, error) { return c.dial() }):
		return attempt.Val.(*socket), attempt.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *client) dial() (*socket, error) {
	if s := c.latest(); s != nil && s.alive() {
		return s, nil
	}
	if err := sleep(c.ctx, time.Until(c.nextDial)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, min(c.timeout, 10*time.Second))
	defer cancel()
	s, err := c.open(ctx)
	if err != nil {
		if c.backoff == 0 {
			c.log.Warn("cannot connect to Kanna", "error", err)
		}
		c.backoff = min(max(2*c.backoff, firstBackoff), lastBackoff)
		c.nextDial = time.Now().Add(c.backoff)
		return nil, err
	}
	c.log.Info("connected to Kanna", "version", s.features.version)
	c.backoff, c.nextDial = 0, time.Now().Add(firstBackoff)
	c.mu.Lock()
	c.socket = s
	c.mu.Unlock()
	go func() {
		select {
		case <-c.ctx.Done():
			s.close(errClosed)
		case <-s.lost:
		}
	}()
	return s, nil
}

func (c *client) open(ctx context.Context) (*socket, error) {
	var conn *websocket.Conn
	response, err := c.session.with(ctx, func(header http.Header) (response *http.Response, err error) {
		conn, response, err = websocket.Dial(ctx, c.origin+"/ws", &websocket.DialOptions{HTTPClient: c.web, HTTPHeader: header})
		if response != nil {
			return response, nil
		}
		return nil, unreachable(c.origin, err)
	})
	if err != nil {
		return nil, err
	}
	if conn == nil {
		response.Body.Close()
		return nil, fmt.Errorf("%s/ws answered %q in place of a WebSocket; check that url is Kanna's address", c.origin, response.Status)
	}
	s := newSocket(conn)
	if s.features, err = detectFeatures(ctx, s, c.timeout); err != nil {
		s.close(err)
		return nil, fmt.Errorf("asking for Kanna's version: %w", err)
	}
	return s, nil
}

func unreachable(origin string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return fmt.Errorf("cannot reach Kanna at %s (%w); start Kanna, or correct the upstream's url", origin, err)
}

// socketFor returns a connection to a Kanna that serves the command or topic.
func (c *client) socketFor(ctx context.Context, d *definition) (*socket, error) {
	s, err := c.connect(ctx)
	if err == nil && !s.features.has(d.Needs) {
		return nil, fmt.Errorf("this Kanna (%s) does not serve %s; it needs a later version", s.features.version, d.Type)
	}
	return s, err
}

// command checks one command's parameters, and runs it.
func (c *client) command(ctx context.Context, name string, params any) (jsontext.Value, error) {
	frame, err := commands().find(name).frame(params)
	if err != nil {
		return nil, err
	}
	return c.run(ctx, name, frame)
}

// run sends a command once, whatever becomes of the connection. The parameters are not
// checked, so they may hold values that came from a later Kanna than the schemas know.
func (c *client) run(ctx context.Context, name string, params object) (jsontext.Value, error) {
	d := commands().find(name)
	s, err := c.socketFor(ctx, d)
	if err != nil {
		return nil, err
	}
	frame := maps.Clone(params)
	frame["type"] = encode(name)
	timeout := c.timeout
	if d.Slow {
		timeout *= slowFactor
	}
	r, err := s.ask(ctx, request{Type: "command", Command: frame}, timeout)
	if errors.Is(err, errUnanswered) && d.Risk != "read" {
		return nil, fmt.Errorf("%w. %s may or may not have run, and was not sent again: check before repeating it", err, name)
	}
	if err != nil {
		return nil, err
	}
	return r.Result, failed(name, r.Result)
}

// failed returns an error if the result says ok:false.
func failed(command string, result jsontext.Value) error {
	var outcome struct {
		OK *bool `json:"ok"`
	}
	if json.Unmarshal(result, &outcome) == nil && outcome.OK != nil && !*outcome.OK {
		return failure{Failed: command, Result: result}
	}
	return nil
}

// failure stays JSON, so that masks reach into it.
type failure struct {
	Failed string         `json:"failed"`
	Result jsontext.Value `json:"result"`
	Next   string         `json:"next,omitempty"`
}

func (f failure) Error() string { return string(encode(f)) }

// subscribe returns a topic's first snapshot, and the exchange that brings later frames.
func (c *client) subscribe(ctx context.Context, name string, params any) (*exchange, snapshot, error) {
	d := topics().find(name)
	frame, err := d.frame(params)
	if err != nil {
		return nil, snapshot{}, err
	}
	s, err := c.socketFor(ctx, d)
	if err != nil {
		return nil, snapshot{}, err
	}
	e, err := s.begin(request{Type: "subscribe", Topic: frame})
	if err != nil {
		return nil, snapshot{}, err
	}
	r, err := e.next(ctx, c.timeout)
	if err == nil && r.Snapshot.Type != name {
		err = fmt.Errorf("this Kanna (%s) has no topic %s", s.features.version, name)
	}
	if err != nil {
		e.end()
		return nil, snapshot{}, err
	}
	return e, r.Snapshot, nil
}

// read decodes a fresh snapshot of a topic. Open subscriptions go stale, so nothing is kept.
func (c *client) read(ctx context.Context, name string, params, into any) error {
	before := c.latest()
	e, snap, err := c.subscribe(ctx, name, params)
	if errors.Is(err, errUnanswered) && before != nil && !before.alive() {
		e, snap, err = c.subscribe(ctx, name, params) // reading again does no harm
	}
	if err != nil {
		return err
	}
	e.end()
	return decode(snap.Data, into)
}

// decode reads an answer of Kanna's. Its error leaves out the values, which may be secret.
func decode(data jsontext.Value, into any) error {
	if len(data) == 0 {
		data = jsontext.Value("null")
	}
	err := json.Unmarshal(data, into)
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("the answer from Kanna has an unexpected shape at %q", mismatch.JSONPointer)
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return context.Cause(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
