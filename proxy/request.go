package proxy

import (
	"bytes"
	"net/http"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

// What policy and the audit log call a 2025 client's GET and DELETE.
const (
	methodListen = "session/listen"
	methodEnd    = "session/end"
)

// request is one message, and who sent it.
type request struct {
	caller   policy.Caller
	address  string
	endpoint string // the upstream's name, or "" for all of them merged
	revision string
	session  session
	header   http.Header       // nil for a request of Postern's own
	own      *dispatch.Request // nil for a client's
	// patience is how long a merged list waits for this upstream's part, before it settles for the last one known.
	patience time.Duration
	streams  bool // whether the sender can be sent more than the response

	// method is what policy and the audit log see. It differs from the
	// message's where there is no message, or where Postern sends another in its place.
	method  string
	message wire.Message
	params  wire.Object
	// query is set once a call of the search tool has become a tools/list.
	query string
	// signsIn is set once a call of the sign-in tool has become one.
	signsIn bool
	// recordedRevision is the client's, where Postern asks in another.
	recordedRevision string
}

// approval is set in a call that has been released from a hold.
func (r *request) approval() *dispatch.Approval {
	if r.own == nil {
		return nil
	}
	return r.own.Approval
}

// self is what the client says of itself.
func (r *request) self() (capabilities, info []byte) {
	if !r.modern() {
		return r.session.Capabilities, r.session.Info
	}
	meta := r.params.Object("_meta")
	return meta.Value(wire.MetaCapabilities), meta.Value(wire.MetaClientInfo)
}

func (r *request) drawsWidgets() bool {
	capabilities, _ := r.self()
	return wire.ObjectOf(capabilities).Object("extensions").Value(wire.UIExtension) != nil
}

// wantsToolResult reports whether Postern's own no can be a tool's result, which the model gets to read.
func (r *request) wantsToolResult() bool {
	return r.method == wire.CallTool && !r.asksForTask() || r.query != "" || r.signsIn
}

func (r *request) modern() bool { return wire.IsModern(r.revision) }

func (r *request) listens() bool { return r.method == wire.Listen || r.method == methodListen }

func (r *request) setParams(params wire.Object) {
	r.params, r.message.Params = params, params.Bytes()
}

// derive returns another request from the same sender, which no HTTP headers describe.
func (r *request) derive(method string, params wire.Object) *request {
	next := *r
	next.header, next.streams = nil, false
	next.method, next.message = method, wire.Message{ID: []byte("0"), Method: method}
	if r.modern() {
		self, info := r.self()
		capabilities := wire.ObjectOf(self)
		if method == wire.CallTool { // Postern needs the result itself
			capabilities = capabilities.WithObject("extensions", capabilities.Object("extensions").Without(wire.TasksExtension))
		}
		params = params.WithObject("_meta", wire.Object{}.
			With(wire.MetaRevision, wire.Quote(r.revision)).
			With(wire.MetaCapabilities, capabilities.Bytes()).
			With(wire.MetaClientInfo, info))
	}
	next.setParams(params)
	return &next
}

// client is the sender as an upstream is told of it.
func (r *request) client(callID string) upstream.Client {
	return upstream.Client{
		Call: upstream.Call{
			ID: callID, Revision: r.revision, Caller: r.caller.ID, Subject: r.caller.Subject, Email: r.caller.Email,
			ClientID: r.caller.Client.ID, ClientName: r.caller.Client.Name, Attributes: r.caller.Attributes,
			Via: r.caller.Via, Groups: r.caller.Groups, Scopes: r.caller.Scopes, Address: r.address,
		},
		Key: r.session.Key, Capabilities: []byte(r.session.Capabilities), Info: []byte(r.session.Info), Session: r.session.Upstream,
	}
}

// arguments are a tool call's arguments, or any other method's params, less
// what belongs to the protocol.
func (r *request) arguments() []byte {
	if r.method != wire.CallTool {
		return r.params.Without("_meta", "requestState", "inputResponses").Bytes()
	}
	if arguments := r.params.Value("arguments"); arguments != nil {
		return arguments
	}
	return wire.EmptyObject
}

// withoutOwnKeys removes the keys of _meta that only Postern may set.
func withoutOwnKeys(o wire.Object) (stripped wire.Object, changed bool) {
	meta := o.Object("_meta")
	kept := meta.WithoutFunc(func(name []byte) bool {
		owner, _, found := bytes.Cut(name, []byte("/"))
		return found && bytes.EqualFold(owner, []byte("postern"))
	})
	if len(kept) == len(meta) {
		return o, false
	}
	return o.WithObject("_meta", kept), true
}
