package proxy

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	// How often an open stream's sign-in is looked at again.
	admissionCheck = time.Second
	// A 2025 client that hangs up has not cancelled, but often does so just afterwards.
	lingerAfterHangUp = 5 * time.Second
)

var (
	errNoSession = wire.Errorf(wire.CodeInvalidRequest, "This session has ended. Send initialize to start a new one.")
	errNoRoute   = wire.Errorf(wire.CodeInvalidRequest, "No upstream has this name. `postern connect` prints the addresses.")
	errTooMany   = wire.Errorf(wire.CodeRefused, "Too many requests are in flight. Try again shortly.")
	errNoMemory  = wire.Errorf(wire.CodeRefused, "The requests in flight have used up this caller's part of limits.memory. Try again shortly, with fewer at once.")
	errDraining  = wire.Errorf(wire.CodeRefused, "Postern is shutting down, and did not take this request. Send it again in a moment.")
)

// exchange is one HTTP request to /mcp or /mcp/NAME.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http
type exchange struct {
	request
	reply
	p     *Proxy
	http  *http.Request
	name  string // the NAME in its path
	table *routeTable
	route *route // nil for the merged endpoint
}

// ServeHTTP serves /mcp and /mcp/NAME.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, ok := p.services.SignIn.Admit(w, r)
	if !ok {
		return
	}
	x := &exchange{p: p, http: r, request: request{caller: caller, address: gate.Address(r), header: r.Header}}
	x.start(w, r)
	defer x.finish()

	if !p.load.enter(caller.ID) {
		x.turnAway(errTooMany)
		return
	}
	defer p.load.leave(caller.ID)
	announced := r.ContentLength
	if announced < 0 || announced > p.services.RequestBytes {
		announced = 0 // it is charged as it comes, or refused unread
	}
	if x.account = p.services.Memory.Open(caller.ID); !x.account.Admit(announced) {
		x.turnAway(errNoMemory)
		return
	}
	switch r.Method {
	case http.MethodPost:
		x.post()
	case http.MethodGet:
		x.onSession(methodListen)
	case http.MethodDelete:
		x.onSession(methodEnd)
	default:
		x.notAllowed("Use POST.")
	}
}

// post parses and checks one message, finds its route and session, and passes it on.
func (x *exchange) post() {
	body, status, err := readBody(x.w, x.http, x.p.services.RequestBytes, x.account)
	if status == http.StatusTooManyRequests {
		x.turnAway(err)
		return
	} else if err != nil {
		x.reject(status, err)
		return
	}
	routed := x.findRoute()
	if x.message, err = wire.ParseRequest(body); err != nil {
		x.reject(http.StatusBadRequest, err)
		return
	}
	x.method, x.params = x.message.Method, wire.ObjectOf(x.message.Params)
	if !routed && !x.followsCall() {
		x.reject(http.StatusNotFound, errNoRoute)
		return
	}
	if err := x.check(); err != nil {
		x.reject(x.statusOfMalformed(err), err)
		return
	}
	if !x.findSession() {
		return
	}
	x.strip()
	switch {
	case wire.IsResponse(x.message):
		x.conclude(x.p.passAnswer(x.http.Context(), &x.request))
	case x.method == wire.Cancelled:
		x.p.requests.cancel(keyOf(&x.request, x.params.Get("requestId")))
		x.conclude(nil)
	case wire.IsRequest(x.message) && x.p.accepting.Err() != nil:
		x.failWith(http.StatusServiceUnavailable, "Retry-After", "2", errDraining.Response(x.message.ID))
	case x.listens() && !x.accepts.events && !x.accepts.anything:
		x.reject(http.StatusNotAcceptable, wire.Errorf(wire.CodeInvalidRequest, "To listen, accept text/event-stream."))
	default:
		x.serve()
	}
}

func (x *exchange) check() *wire.Error {
	if err := x.checkRevision(); err != nil || wire.IsResponse(x.message) {
		return err
	}
	if err := x.checkHeaders(); err != nil {
		return err
	}
	if err := x.checkMethod(); err != nil {
		return err
	}
	return x.checkParams()
}

func (x *exchange) statusOfMalformed(err *wire.Error) int {
	switch {
	case err.Code == wire.CodeMethodNotFound && x.modern():
		return http.StatusNotFound
	case (err.Code == wire.CodeMethodNotFound || err.Code == wire.CodeInvalidParams) && x.revision != "" && !x.modern() && wire.IsRequest(x.message):
		return http.StatusOK
	}
	return http.StatusBadRequest
}

// onSession serves a 2025 client's GET or DELETE.
func (x *exchange) onSession(method string) {
	x.method = method
	if !x.findRoute() {
		x.reject(http.StatusNotFound, errNoRoute)
		return
	}
	if err := x.checkRevision(); err != nil {
		x.reject(http.StatusBadRequest, err)
		return
	}
	switch {
	case x.modern() || x.header.Get(wire.HeaderSession) == "":
		x.notAllowed("Use POST. GET and DELETE need the Mcp-Session-Id that initialize gave.")
	case x.findSession():
		x.serve()
	}
}

func (x *exchange) findRoute() bool {
	x.table = x.p.table.Load()
	name, named := strings.CutPrefix(strings.TrimRight(x.http.URL.Path, "/"), "/mcp/")
	switch {
	case named:
		x.name, x.route = name, x.table.named(name)
	case len(x.table.routes) == 1:
		x.route = x.table.routes[0]
	default:
		return true
	}
	if x.route == nil {
		return false
	}
	x.endpoint = x.route.Name
	return true
}

// followsCall tells an answer or a cancellation in a session. It needs no route,
// and so still reaches its call after a reload has given the path another meaning.
func (x *exchange) followsCall() bool {
	return x.header.Get(wire.HeaderSession) != "" && (wire.IsResponse(x.message) || x.method == wire.Cancelled)
}

func (x *exchange) findSession() bool {
	sealed := x.header.Get(wire.HeaderSession)
	switch {
	case x.method == wire.Initialize:
		x.session = newSession(x.params)
		x.session.Name, x.session.Endpoint = x.name, x.endpoint
	case sealed != "" && !x.modern():
		s, ok := x.openSession(sealed)
		if !ok {
			x.reject(http.StatusNotFound, errNoSession)
			return false
		}
		x.session, x.revision = s, s.Revision
	}
	return true
}

// serve makes the context that ends the request, and hands it to one upstream or to all.
func (x *exchange) serve() {
	ctx := budget.With(x.http.Context(), x.account)
	x.streams = x.accepts.events || x.listens()
	var cancel context.CancelCauseFunc
	if x.listens() {
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		go x.watch(ctx, cancel)
	} else if x.session.Key != "" && wire.IsRequest(x.message) {
		ctx, cancel = context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(x.http.Context(), func() {
			pause(ctx, lingerAfterHangUp)
			cancel(nil)
		})()
		defer x.p.requests.add(keyOf(&x.request, x.message.ID), x.route, cancel)()
	}
	var to upstream.Receiver = &x.reply
	switch {
	case x.method == wire.Initialize:
		to = &greeter{exchange: x}
		x.streams = false // the session's header must go first
	case wire.IsRequest(x.message) || x.listens():
		x.expect(&x.request)
	}
	var err error
	switch {
	case x.method == wire.ListTasks:
		err = x.p.listTasks(ctx, x.table, &x.request, to)
	case x.route != nil:
		err = x.p.forward(ctx, x.table, x.route, &x.request, to)
	default:
		err = x.p.forwardMerged(ctx, x.table, &x.request, to)
	}
	// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/subscriptions#graceful-closure
	if x.method == wire.Listen && x.p.accepting.Err() != nil {
		_ = to.Receive(ownResult(&x.request, wire.WithMeta(nil, wire.MetaSubscription, x.message.ID))) // it may have been answered already
	}
	if _, refused := errors.AsType[*refusal](err); x.method == methodEnd && !refused {
		x.p.ended.Add(x.session.Key, struct{}{})
		x.status(http.StatusNoContent)
		return
	}
	x.conclude(err)
}

var errStreamOver = errors.New("the stream was closed")

// watch ends a stream once its client would not be given a new one.
func (x *exchange) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	until := x.p.accepting
	if x.method == methodListen {
		until = x.p.listening
	}
	defer context.AfterFunc(until, func() { cancel(errStreamOver) })()
	for pause(ctx, admissionCheck) {
		// A 2025 client that is refused its next stream gives up the calls that the old route still has.
		replaced := x.route != nil && x.route.life.Err() != nil && !x.p.requests.any(sessionRoute{x.session.Key, x.route})
		if replaced || x.p.ended.Contains(x.session.Key) || !x.p.services.SignIn.StillAdmitted(x.http) {
			cancel(errStreamOver)
		}
	}
}

// conclude answers whatever has not been answered by a message.
func (x *exchange) conclude(err error) {
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		x.status(http.StatusAccepted)
	case errors.Is(err, upstream.ErrSessionLost):
		x.fail(http.StatusNotFound, errNoSession.Response(x.message.ID))
	case errors.Is(err, upstream.ErrNoStream):
		x.notAllowed("This upstream offers no event stream.")
	case isRefusal:
		x.fail(http.StatusForbidden, refused.asError("").Response(nil))
	default:
		x.fail(http.StatusBadGateway, wire.Errorf(wire.CodeInternal, "%s", err).Response(x.message.ID))
	}
}

func (x *exchange) notAllowed(advice string) {
	x.failWith(http.StatusMethodNotAllowed, "Allow", http.MethodPost, wire.Errorf(wire.CodeInvalidRequest, "%s", advice).Response(nil))
}

// reject refuses a request that never got as far as policy.
func (x *exchange) reject(status int, err *wire.Error) {
	x.p.recordRejection(&x.request, ruleProtocol, err)
	x.fail(status, err.Response(x.message.ID))
}

// turnAway refuses a request for which there is no room now.
func (x *exchange) turnAway(err *wire.Error) {
	discardBody(x.w, x.http, x.p.services.RequestBytes)
	x.w.Header().Set("Retry-After", "1")
	x.reject(http.StatusTooManyRequests, err)
}

// greeter gives a 2025 client its session along with the answer to initialize.
type greeter struct {
	*exchange
	upstreamSession string
}

func (g *greeter) Session(id string) { g.upstreamSession = id }

func (g *greeter) Streaming() {}

func (g *greeter) Receive(m wire.Message) error {
	if len(g.upstreamSession) > maxUpstreamSession {
		m = wire.Errorf(wire.CodeInternal, "The upstream's session id is longer than %d bytes.", maxUpstreamSession).Response(m.ID)
	}
	if m.Result != nil {
		s := g.session
		s.Upstream, s.Revision = g.upstreamSession, wire.LegacyRevision(wire.ObjectOf(m.Result).String("protocolVersion"))
		sealed, err := g.p.box.Seal(g.sessionPurpose(), s)
		if err != nil {
			return g.reply.Receive(wire.Errorf(wire.CodeInternal, "The upstream's session id is not valid text.").Response(m.ID))
		}
		g.w.Header()[wire.HeaderSession] = []string{sealed}
	}
	return g.reply.Receive(m)
}
