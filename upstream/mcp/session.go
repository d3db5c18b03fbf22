package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// Some apps send no headers on a quiet stream, so Postern does not wait for ever to see it open.
const streamOpenWait = time.Second

// session is a legacy session that Postern opened for one caller.
type session struct {
	app       *app
	transport transport
	key       sessionKey
	opener    *upstream.Client
	users     int // guarded by the pool
	life      context.Context
	stop      context.CancelFunc

	opened           chan struct{} // closed once the fields below are set
	openErr          error
	id               string
	revision         string
	initializeResult wire.Object // the result of initialize

	mu        sync.Mutex
	stream    *sessionStream
	calls     []*sessionCall
	listeners []*lockedReceiver

	subscriptions *subscriptions
	hasTasks      atomic.Bool // a client may come back for one, even after Postern has restarted
}

type sessionCall struct {
	lockedReceiver
	progressToken []byte
	lists         bool
}

// sessionStream is the session's one standalone event stream, which a GET opens:
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#listening-for-messages-from-the-server
type sessionStream struct {
	open, ended chan struct{}
	err         error
}

func (a *app) openSession(e *era, from *upstream.Client, key sessionKey) *session {
	s := &session{app: a, transport: e.transport, key: key, opened: make(chan struct{})}
	s.subscriptions = newSubscriptions(s.ask)
	s.opener = &upstream.Client{Call: from.Call, Key: from.Key, Info: bytes.Clone(from.Info)}
	s.life, s.stop = context.WithCancel(context.Background())
	go func() {
		defer close(s.opened)
		ctx, cancel := context.WithTimeout(s.life, handshakeTimeout)
		defer cancel()
		if s.openErr = s.handshake(ctx); s.openErr != nil {
			a.pool.drop(s)
		}
	}()
	return s
}

// handshake follows https://modelcontextprotocol.io/specification/2025-11-25/basic/lifecycle#initialization
func (s *session) handshake(ctx context.Context) error {
	s.revision = min(wire.LegacyRevision(s.key.revision), wire.LegacyRevision(s.app.protocol))
	response, id, err := s.app.ask(ctx, s.target(s.opener), wire.Initialize, initializeParams(s.revision, []byte(s.key.capabilities), infoOf(s.opener)))
	if err != nil {
		return err
	}
	s.id, s.initializeResult = id, wire.ObjectOf(response.Result)
	s.revision = wire.LegacyRevision(s.initializeResult.String("protocolVersion"))
	if err := s.transport.send(ctx, s.target(s.opener), wire.Message{Method: wire.Initialized}, discard); err != nil {
		return err
	}
	if level := cmp.Or(s.key.logLevel, s.app.clients.logLevel(s.opener)); level != "" && s.offers("logging") != nil {
		_, err = s.ask(ctx, wire.SetLevel, wire.Object{}.With("level", wire.Quote(level)))
	}
	if wire.IsModern(s.key.revision) && canBeAsked([]byte(s.key.capabilities)) {
		// Apps may put their questions on the standalone stream, which a modern client lacks.
		_, _ = s.openStream(ctx)
	}
	return err
}

func initializeParams(revision string, capabilities, info []byte) wire.Object {
	return wire.Object{}.With("protocolVersion", wire.Quote(revision)).With("capabilities", capabilities).With("clientInfo", info)
}

func canBeAsked(capabilities []byte) bool {
	declared := wire.ObjectOf(capabilities)
	return slices.ContainsFunc(wire.QuestionCapabilities, func(name string) bool { return declared.Value(name) != nil })
}

func (s *session) offers(capability string) []byte {
	return s.initializeResult.Object("capabilities").Value(capability)
}

func (s *session) target(from *upstream.Client) target {
	return target{transport: s.transport, revision: s.revision, session: s.id, from: from, pooled: s}
}

func (s *session) ask(ctx context.Context, method string, params wire.Object) (wire.Message, error) {
	response, _, err := s.app.ask(ctx, s.target(s.opener), method, params)
	return response, err
}

func (s *session) end() {
	s.stop()
	<-s.opened
	if _, shared := s.transport.(*stdioTransport); s.hasTasks.Load() && !shared {
		return // ending the session would end its tasks
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	_ = s.transport.end(ctx, s.target(s.opener)) // the app times the session out if it misses this
}

// call sends a message, and also hands the receiver what the app says about it on the standalone stream.
func (s *session) call(ctx context.Context, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	if !wire.IsRequest(message) {
		return s.app.exchange(ctx, s.target(from), message, to)
	}
	c := &sessionCall{lockedReceiver: lockedReceiver{to: to}, progressToken: progressToken(message), lists: strings.HasSuffix(message.Method, "/list")}
	s.mu.Lock()
	s.calls = append(s.calls, c)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		s.calls = slices.DeleteFunc(s.calls, func(other *sessionCall) bool { return other == c })
		s.mu.Unlock()
		c.close()
	}()
	return s.app.exchange(ctx, s.target(from), message, c)
}

func progressToken(request wire.Message) []byte {
	return wire.ObjectOf(request.Params).Object("_meta").Value(wire.MetaProgress)
}

// listen passes on the standalone stream until ctx or the stream ends.
func (s *session) listen(ctx context.Context, to upstream.Receiver) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	listener := &lockedReceiver{to: receiver{streaming: to.Streaming, receive: func(m wire.Message) error {
		if err := to.Receive(m); err != nil {
			cancel(err)
		}
		return nil
	}}}
	s.mu.Lock()
	s.listeners = append(s.listeners, listener)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		s.listeners = slices.DeleteFunc(s.listeners, func(other *lockedReceiver) bool { return other == listener })
		s.mu.Unlock()
		listener.close()
	}()
	stream, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	listener.Streaming()
	select {
	case <-stream.ended:
		return errStreamEnded
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *session) openStream(ctx context.Context) (*sessionStream, error) {
	s.mu.Lock()
	if s.stream == nil {
		s.stream = &sessionStream{open: make(chan struct{}), ended: make(chan struct{})}
		go s.readStream(s.stream)
	}
	stream := s.stream
	s.mu.Unlock()
	select {
	case <-stream.open:
	case <-time.After(streamOpenWait):
	case <-stream.ended:
		return nil, stream.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return stream, nil
}

func (s *session) readStream(stream *sessionStream) {
	stream.err = s.transport.listen(s.life, s.target(s.opener), receiver{
		streaming: sync.OnceFunc(func() { close(stream.open) }),
		receive:   s.dispatch,
	})
	if stream.err == nil {
		stream.err = errStreamEnded
	}
	if !errors.Is(stream.err, upstream.ErrNoStream) {
		s.mu.Lock()
		s.stream = nil
		s.mu.Unlock()
	}
	close(stream.ended)
}

// dispatch hands on a message from the standalone stream. Everything in the
// session has one caller, so a wrong guess at the call reaches nobody else.
func (s *session) dispatch(m wire.Message) error {
	s.mu.Lock()
	listeners := slices.Clone(s.listeners)
	var call *sessionCall
	for _, c := range s.calls {
		if m.Method != wire.Progress && c.lists && call != nil {
			continue // the proxy fetches lists beside a call, and would decline the call's question
		}
		if m.Method != wire.Progress || bytes.Equal(c.progressToken, wire.ObjectOf(m.Params).Get(wire.MetaProgress)) {
			call = c
		}
	}
	s.mu.Unlock()

	if wire.IsModern(s.key.revision) && !isChangeNotification(m.Method) {
		listeners = nil // subscriptions/listen carries change notifications only
	}
	switch {
	case len(listeners) > 0:
		for _, listener := range listeners {
			_ = listener.Receive(m) // a listener ends itself on failure
		}
	case call != nil && !isChangeNotification(m.Method):
		_ = call.Receive(m) // the call's own stream reports a client that is gone
	case wire.IsRequest(m):
		return s.transport.send(s.life, s.target(s.opener), answerWithoutClient(m), discard)
	}
	return nil
}

func isChangeNotification(method string) bool {
	return method == wire.ResourceUpdated || wire.ListChanges[method] != ""
}

// answerWithoutClient answers a request from the app that cannot be put to any client.
func answerWithoutClient(request wire.Message) wire.Message {
	if request.Method == wire.Ping {
		return wire.Message{ID: request.ID, Result: wire.EmptyObject}
	}
	return wire.Errorf(wire.CodeMethodNotFound, "No client can be asked %s here.", request.Method).Response(request.ID)
}
