// Package upstream says what an upstream is: an app that answers MCP messages
// in whichever protocol era the client speaks.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// Upstream is one app behind Postern. It is safe for concurrent use.
type Upstream interface {
	// Send delivers one message. For a request, it passes all that comes back
	// to the receiver and returns once the response has been passed.
	Send(ctx context.Context, from *Client, message Message, to Receiver) error
	// Listen passes on what the app sends a 2025 client outside any request,
	// until ctx ends or the app hangs up.
	Listen(ctx context.Context, from *Client, to Receiver) error
	// End closes a 2025 client's session.
	End(ctx context.Context, from *Client) error
	// Launch changes when the app restarts. It is empty where that cannot be known.
	Launch(ctx context.Context) (string, error)
	// Close releases connections and stops child processes.
	Close() error
}

// Receiver takes what an upstream sends back. Its methods are never called
// concurrently, nor after the call that it was given to has returned.
type Receiver interface {
	// Session gives the value for [Client.Session]. Before the answer to
	// initialize it is for all of the client's later messages. Before a result
	// that creates a task of 2025-11-25, it is for the requests about that task.
	Session(id string)
	// Streaming says that the answer may take a while.
	Streaming()
	// Receive takes one message. An error ends the exchange.
	Receive(Message) error
}

// Message is one JSON-RPC message, with its parts kept as they were written.
type Message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  json.RawMessage
	Extra  json.RawMessage // an object of any further members
}

// Client is the sender of a message.
type Client struct {
	Call
	// Key names a 2025 client's session with Postern. Capabilities and Info are
	// what it said in initialize. A 2026 client has none of the three.
	Key          string
	Capabilities json.RawMessage
	Info         json.RawMessage
	// Session is what the upstream gave to [Receiver.Session], if anything.
	Session string
	// NeedsTask says that the called tool is listed with execution.taskSupport
	// "required". If the client makes no task, the upstream makes one and waits for it.
	NeedsTask bool
	// Params holds the Mcp-Param-* headers that the called tool asks for.
	Params http.Header
	// Trace holds the headers that continue Postern's trace, if it makes one.
	Trace http.Header
}

// CallKey is the _meta key under which an adapter that runs in process finds its [Call].
const CallKey = "postern/call"

// Call says who is calling, as sign-in established it.
type Call struct {
	ID         string          `json:"id"`
	Revision   string          `json:"revision"` // the protocol revision that the client speaks
	Caller     string          `json:"caller"`
	Subject    string          `json:"subject,omitempty"`
	Email      string          `json:"email,omitempty"`
	ClientID   string          `json:"client_id,omitempty"`
	ClientName string          `json:"client_name,omitempty"`
	Attributes json.RawMessage `json:"attributes,omitempty"`

	// With these too, the inbox can ask later whether the caller could still sign in.
	Via     string   `json:"via,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	Scopes  []string `json:"scopes,omitempty"`
	Address string   `json:"address,omitempty"`

	// Account names the caller's present connection to a [PerCaller] upstream. No session outlives it.
	Account string `json:"-"`
}

// HTTPKey is the _meta key under which the tool of a REST operation has its "method" and the template of its "path".
const HTTPKey = "postern/http"

// ReportKey is the _meta key of a result under which an adapter that runs in
// process leaves a [Report]. It never reaches the client.
const ReportKey = "postern/report"

// Report is what an adapter adds to a call's audit record.
type Report struct {
	Duplicate bool              `json:"duplicate,omitempty"` // the work had been asked for before, and was not done again
	Refs      map[string]string `json:"refs,omitempty"`      // such as chat and project ids
}

var (
	// ErrNotSent marks a failure that left the app untouched.
	ErrNotSent = errors.New("the call was not sent")
	// ErrSessionLost says that the app no longer knows the client's session, and ran nothing.
	ErrSessionLost = errors.New("the session has ended")
	// ErrNoStream says that the app sends nothing outside requests.
	ErrNoStream = errors.New("the upstream offers no event stream")
	// ErrCancelled is the cause with which a context ends when the client
	// cancels its request. A 2025 client that merely hangs up has not.
	ErrCancelled = errors.New("the client cancelled the request")
)

// BusyError is a failure after which the app said when to try again.
type BusyError struct {
	Err  error
	Wait time.Duration // whole seconds
}

func (e *BusyError) Error() string { return e.Err.Error() + ". Try again in " + e.Wait.String() }
func (e *BusyError) Unwrap() error { return e.Err }

// RetryAfter returns the wait of a [BusyError], or zero.
func RetryAfter(err error) time.Duration {
	if busy, ok := errors.AsType[*BusyError](err); ok {
		return busy.Wait
	}
	return 0
}
