package kanna

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxFrameIn   = 64 << 20
	maxFrameOut  = 15 << 20 // Kanna closes the socket on a frame over 16 MiB
	maxExchanges = 1024
	writeTimeout = 10 * time.Second
)

// errUnanswered marks a frame that may have reached Kanna, and got no answer.
var errUnanswered = errors.New("no answer from Kanna")

// request is a frame to Kanna.
type request struct {
	V       int    `json:"v"`
	Type    string `json:"type"`
	ID      string `json:"id"`
	Command object `json:"command,omitzero"`
	Topic   object `json:"topic,omitzero"`
}

// reply is a frame from Kanna.
type reply struct {
	Type     string         `json:"type"` // "ack", "error", "snapshot" or "event"
	ID       string         `json:"id"`
	Result   jsontext.Value `json:"result"`
	Message  string         `json:"message"`
	Snapshot snapshot       `json:"snapshot"`
}

type snapshot struct {
	Type string         `json:"type"`
	Data jsontext.Value `json:"data"`
}

// socket is one WebSocket connection, shared by all calls.
type socket struct {
	conn *websocket.Conn
	lost chan struct{} // closed once cause is set
	// features is set before the socket is shared.
	features features

	mu        sync.Mutex
	cause     error
	lastID    int
	exchanges map[string]*exchange
}

// exchange is a command or a subscription, and the frames that bear its id.
type exchange struct {
	socket *socket
	id     string
	topic  bool
	// replies holds two frames, and drops more until one is taken. A command needs
	// only its first, a task's output two, and a chat's events are only signs of change.
	replies chan reply
}

func newSocket(conn *websocket.Conn) *socket {
	conn.SetReadLimit(maxFrameIn)
	s := &socket{conn: conn, lost: make(chan struct{}), exchanges: map[string]*exchange{}}
	go func() { s.close(s.receive()) }()
	return s
}

// receive hands out frames. Reading also answers Kanna's pings.
func (s *socket) receive() error {
	for {
		_, data, err := s.conn.Read(context.Background())
		if err != nil {
			return err
		}
		var r reply
		if data, err = cleanFrame(data); err != nil || json.Unmarshal(data, &r) != nil {
			return errors.New("a frame was not in Kanna's protocol")
		}
		s.mu.Lock()
		e := s.exchanges[r.ID]
		s.mu.Unlock()
		if e != nil {
			select {
			case e.replies <- r:
			default:
			}
		}
	}
}

func (s *socket) close(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil {
		s.cause = cause
		close(s.lost)
		go func() { _ = s.conn.CloseNow() }() // it waits for the reader, which may be the caller
	}
}

func (s *socket) alive() bool {
	select {
	case <-s.lost:
		return false
	default:
		return true
	}
}

// probe closes a connection whose other end has gone without a word.
func (s *socket) probe() {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if s.conn.Ping(ctx) != nil {
		s.close(errors.New("a ping went unanswered"))
	}
}

// begin sends a command or a subscription under a new id. The caller ends the exchange.
func (s *socket) begin(r request) (*exchange, error) {
	s.mu.Lock()
	if len(s.exchanges) >= maxExchanges {
		s.mu.Unlock()
		return nil, fmt.Errorf("%d requests to Kanna are under way already; try again shortly", maxExchanges)
	}
	s.lastID++
	e := &exchange{socket: s, id: "p" + strconv.Itoa(s.lastID), replies: make(chan reply, 2)}
	s.exchanges[e.id] = e
	s.mu.Unlock()

	r.ID = e.id
	if err := s.write(r); err != nil {
		e.end()
		return nil, err
	}
	e.topic = r.Topic != nil
	return e, nil
}

// write takes no context, since a cancelled write would close the socket for everyone.
func (s *socket) write(r request) error {
	r.V = 1
	data := encode(r)
	if len(data) > maxFrameOut {
		return fmt.Errorf("the request is over the %d MiB that Kanna takes; upload large content as an attachment", maxFrameOut>>20)
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if err := s.conn.Write(ctx, websocket.MessageText, data); err != nil {
		s.close(err)
		return fmt.Errorf("%w: the connection was lost (%w)", errUnanswered, err)
	}
	return nil
}

// next waits for a frame. Kanna's error frames become errors.
func (e *exchange) next(ctx context.Context, timeout time.Duration) (reply, error) {
	var r reply
	select {
	case r = <-e.replies:
	case <-e.socket.lost:
		select {
		case r = <-e.replies:
		default:
			return r, fmt.Errorf("%w: the connection was lost (%w)", errUnanswered, e.socket.cause)
		}
	case <-time.After(timeout):
		go e.socket.probe()
		return r, fmt.Errorf("%w within %s", errUnanswered, timeout)
	case <-ctx.Done():
		return r, fmt.Errorf("%w: %w", errUnanswered, context.Cause(ctx))
	}
	if r.Type == "error" {
		return r, refusal(r.Message)
	}
	return r, nil
}

func (e *exchange) end() {
	e.socket.mu.Lock()
	delete(e.socket.exchanges, e.id)
	e.socket.mu.Unlock()
	if e.topic && e.socket.alive() {
		_ = e.socket.write(request{Type: "unsubscribe", ID: e.id}) // a failure closes the socket, which unsubscribes too
	}
}

// ask sends one request and takes its first answer.
func (s *socket) ask(ctx context.Context, r request, timeout time.Duration) (reply, error) {
	e, err := s.begin(r)
	if err != nil {
		return reply{}, err
	}
	defer e.end()
	return e.next(ctx, timeout)
}

// refusal is an error in Kanna's words.
type refusal string

func (r refusal) Error() string { return "Kanna answered: " + string(r) }
