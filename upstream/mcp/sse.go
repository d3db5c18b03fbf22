package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// Clients rarely end their sessions, so the one used longest ago makes room.
const maxSSESessions = 512

// sseLink speaks the HTTP+SSE transport of 2024-11-05. Each session is one
// event stream, and its messages are posted to the URL that the stream names.
type sseLink struct {
	web      *webClient
	sessions *lru.Cache[string, *sseSession]
}

type sseSession struct {
	*duplex
	listener atomic.Pointer[mailbox]
}

func newSSELink(web *webClient) *sseLink {
	sessions, _ := lru.NewWithEvict(maxSSESessions, func(_ string, s *sseSession) { s.fail(errClosed) }) // fails only for a size below one
	return &sseLink{web: web, sessions: sessions}
}

// offered reports whether the app speaks this transport.
func (l *sseLink) offered(ctx context.Context, from *upstream.Client) bool {
	s, err := l.connect(ctx, from)
	if err == nil {
		s.fail(errClosed)
	}
	return err == nil
}

func (l *sseLink) connect(ctx context.Context, from *upstream.Client) (*sseSession, error) {
	s, opener := &sseSession{}, &upstream.Client{Call: from.Call}
	var postURL string
	s.duplex = newDuplex(func(ctx context.Context, m wire.Message) error { return l.post(ctx, opener, postURL, m) }, s.takeStray)

	// The stream outlives this request, but only once it is open.
	stopWatching := context.AfterFunc(ctx, func() { s.fail(context.Cause(ctx)) })
	defer stopWatching()
	response, err := l.web.do(s.life, opener, webRequest{method: http.MethodGet, header: http.Header{"Accept": acceptEvents, "User-Agent": userAgent}})
	if err != nil {
		s.fail(err)
		return nil, notSent(err)
	}
	events := wire.NewEventReader(response.Body, response.limit)
	if postURL, err = readEndpoint(response, events); err != nil {
		s.fail(err)
		response.Body.Close()
		return nil, notSent(err)
	}
	go func() {
		defer response.Body.Close()
		s.fail(s.read(response, events))
	}()
	return s, nil
}

func readEndpoint(response webResponse, events *wire.EventReader) (string, error) {
	if response.StatusCode != http.StatusOK {
		return "", response.statusError()
	}
	event, err := events.Next()
	if err != nil || event.Name != "endpoint" {
		return "", errors.New("its event stream names no endpoint. Check its url and transport")
	}
	named, err := url.Parse(string(event.Data))
	if err != nil || !sameOrigin(response.Request.URL.ResolveReference(named), response.Request.URL) {
		return "", errors.New("it names an endpoint on another origin, where Postern does not take its credentials")
	}
	return response.Request.URL.ResolveReference(named).String(), nil
}

func (s *sseSession) read(response webResponse, events *wire.EventReader) error {
	for {
		event, err := events.Next()
		if errors.Is(err, wire.ErrTooLarge) {
			return unreadable(err)
		} else if err != nil {
			return errCutShort
		}
		if !event.IsMessage() {
			continue
		}
		message, err := response.parse(event.Data)
		if err != nil {
			return err
		}
		s.route(message)
	}
}

// takeStray prefers a call's stream for anything but a change notice, since not
// every client listens. The session has one caller, so either is the right one.
func (s *sseSession) takeStray(m wire.Message) {
	box := s.listener.Load()
	if call := s.anyPending(); call != nil && !isChangeNotice(m.Method) {
		box = call
	}
	if box != nil {
		box.put(m, nil)
	}
}

func (l *sseLink) post(ctx context.Context, from *upstream.Client, to string, m wire.Message) error {
	header := http.Header{"Content-Type": contentJSON, "User-Agent": userAgent}
	response, err := l.web.do(ctx, from, webRequest{method: http.MethodPost, url: to, header: header, body: wire.Append(nil, m)})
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

func (l *sseLink) session(id string) (*sseSession, error) {
	s, found := l.sessions.Get(id)
	if !found || s.life.Err() != nil {
		l.sessions.Remove(id)
		return nil, upstream.ErrSessionLost
	}
	return s, nil
}

func (l *sseLink) send(ctx context.Context, h hop, message wire.Message, to upstream.Receiver) error {
	if message.Method == wire.Initialize {
		s, err := l.connect(ctx, h.from)
		if err != nil {
			return err
		}
		h.session = rand.Text()
		l.sessions.Add(h.session, s)
		to.Session(h.session)
	}
	s, err := l.session(h.session)
	if err != nil {
		return err
	}
	return s.send(ctx, message, to)
}

func (l *sseLink) listen(ctx context.Context, h hop, to upstream.Receiver) error {
	s, err := l.session(h.session)
	if err != nil {
		return err
	}
	box := newMailbox()
	s.listener.Store(box)
	defer s.listener.CompareAndSwap(box, nil)
	to.Streaming()
	return box.deliver(ctx, s.life, to.Receive)
}

func (l *sseLink) end(_ context.Context, h hop) error {
	l.sessions.Remove(h.session)
	return nil
}

func (l *sseLink) close() {
	l.sessions.Purge()
	l.web.client.CloseIdleConnections()
}
