package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const maxSSESessions = 512

// sseTransport speaks the HTTP+SSE transport of 2024-11-05. Each session is one
// event stream, and its messages are posted to the URL that the stream names:
// https://modelcontextprotocol.io/specification/2024-11-05/basic/transports#http-with-sse
type sseTransport struct {
	client   *httpClient
	sessions *lru.Cache[string, *sseSession]
}

type sseSession struct {
	*multiplexer
	caller   string
	listener atomic.Pointer[mailbox]
}

func newSSETransport(client *httpClient) *sseTransport {
	sessions, _ := lru.NewWithEvict(maxSSESessions, func(_ string, s *sseSession) { s.fail(errClosed) }) // fails only for a size below one
	return &sseTransport{client: client, sessions: sessions}
}

// offered reports whether the app speaks this transport.
func (t *sseTransport) offered(ctx context.Context, from *upstream.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	s, err := t.connect(ctx, from, rand.Text())
	if err == nil {
		s.fail(errClosed)
	}
	return err == nil
}

func (t *sseTransport) connect(ctx context.Context, from *upstream.Client, id string) (*sseSession, error) {
	s, opener := &sseSession{caller: from.Caller}, target{session: id, from: &upstream.Client{Call: from.Call}}
	var postURL string
	s.multiplexer = newMultiplexer(func(ctx context.Context, m wire.Message) error { return t.post(ctx, opener, postURL, m) }, s.takeUnsolicited)

	// The stream outlives this request, but only once it is open.
	stopWatching := context.AfterFunc(ctx, func() { s.fail(context.Cause(ctx)) })
	defer stopWatching()
	response, err := t.client.do(s.life, opener, httpRequest{method: http.MethodGet, header: http.Header{"Accept": acceptEvents, "User-Agent": userAgent}})
	if err != nil {
		s.fail(err)
		return nil, notSent(err)
	}
	events := response.events()
	events.Account = budget.From(ctx).Sibling
	if postURL, err = readEndpoint(response, events); err != nil {
		s.fail(err)
		events.Close()
		response.Body.Close()
		return nil, notSent(err)
	}
	go func() {
		defer response.Body.Close()
		defer events.Close()
		s.fail(s.read(response, events))
	}()
	return s, nil
}

func readEndpoint(response httpResponse, events *wire.EventReader) (string, error) {
	if isRejection(response.StatusCode) {
		return "", &rejection{status: response.StatusCode}
	} else if response.StatusCode != http.StatusOK {
		return "", response.statusError()
	}
	event, err := events.Next()
	for event.Lease.Release(); err == nil && event.Name != "endpoint"; event.Lease.Release() {
		event, err = events.Next()
	}
	if err != nil {
		return "", errors.New("its event stream names no endpoint. Check its url and transport")
	}
	named, err := url.Parse(strings.TrimSpace(string(event.Data)))
	if err != nil || !sameOrigin(response.Request.URL.ResolveReference(named), response.Request.URL) {
		return "", errors.New("it names an endpoint on another origin, where Postern does not take its credentials")
	}
	return response.Request.URL.ResolveReference(named).String(), nil
}

func (s *sseSession) read(response httpResponse, events *wire.EventReader) error {
	for {
		event, err := nextMessage(events)
		if err != nil {
			return err
		}
		if message, err := response.parse(event.Data); err == nil {
			s.route(message, event.Lease)
		} else {
			event.Lease.Release()
			s.failPending(event.Data, err) // anything else, such as a heartbeat, is skipped
		}
	}
}

// takeUnsolicited prefers a call's stream for anything but a change notification, since not
// every client listens. The session has one caller, so either is the right one.
func (s *sseSession) takeUnsolicited(m wire.Message) {
	box := s.listener.Load()
	if call := s.anyCall(); call != nil && !isChangeNotification(m.Method) {
		box = call
	}
	if box != nil && m.Method != wire.Progress { // whose token is one of Postern's
		box.put(m)
	}
}

func (t *sseTransport) post(ctx context.Context, dest target, to string, m wire.Message) error {
	header := http.Header{"Content-Type": contentJSON, "User-Agent": userAgent}
	response, err := t.client.do(ctx, dest, httpRequest{method: http.MethodPost, url: to, header: header, body: wire.Append(nil, m)})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = response.readBody() // so that the connection is used again
	switch {
	case response.StatusCode == http.StatusNotFound:
		return upstream.ErrSessionLost
	case response.StatusCode >= http.StatusMultipleChoices:
		return response.statusError()
	}
	return nil
}

func (t *sseTransport) session(id string) (*sseSession, error) {
	s, found := t.sessions.Get(id)
	if !found || s.life.Err() != nil {
		t.sessions.Remove(id)
		return nil, upstream.ErrSessionLost
	}
	return s, nil
}

// makeRoom ends a session if there are too many, since clients rarely end theirs.
// It is the one used longest ago of the caller who has most, so that none can crowd out the others.
func (t *sseTransport) makeRoom() {
	if t.sessions.Len() < maxSSESessions {
		return
	}
	counts, oldest, most := map[string]int{}, map[string]string{}, ""
	for _, id := range t.sessions.Keys() {
		if s, found := t.sessions.Peek(id); found {
			oldest[s.caller] = cmp.Or(oldest[s.caller], id)
			if counts[s.caller]++; counts[s.caller] > counts[most] {
				most = s.caller
			}
		}
	}
	t.sessions.Remove(oldest[most])
}

func (t *sseTransport) send(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	if message.Method == wire.Initialize {
		dest.session = rand.Text()
		s, err := t.connect(ctx, dest.from, dest.session)
		if err != nil {
			return err
		}
		t.makeRoom()
		t.sessions.Add(dest.session, s)
		to.Session(dest.session)
	}
	s, err := t.session(dest.session)
	if err != nil {
		return err
	}
	return s.send(ctx, message, to)
}

func (t *sseTransport) listen(ctx context.Context, dest target, to upstream.Receiver) error {
	s, err := t.session(dest.session)
	if err != nil {
		return err
	}
	box := newMailbox()
	box.connection = s.life
	s.listener.Store(box)
	defer s.listener.CompareAndSwap(box, nil)
	to.Streaming()
	return box.deliver(ctx, to.Receive)
}

func (t *sseTransport) end(_ context.Context, dest target) error {
	t.sessions.Remove(dest.session)
	return nil
}

func (t *sseTransport) close() {
	t.sessions.Purge()
	t.client.http.CloseIdleConnections()
}
