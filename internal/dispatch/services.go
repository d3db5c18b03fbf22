package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// Services is what the proxy relies on. Holds, Observer and Learned may be nil.
type Services struct {
	Policy       *policy.Engine
	SignIn       SignIn
	Store        *store.Store
	Ledger       *ledger.Ledger
	Pins         *pins.Pins
	Holds        Holds
	Audit        CallAuditor
	Observer     Observer
	Learned      *mask.Learned  // secrets that adapters find at run time
	RequestBytes int64          // the largest message that a client may send
	Memory       *budget.Budget // of the default size if nil
	Version      string
	Log          *slog.Logger
}

// SignIn says who sent a request.
type SignIn interface {
	// Admit returns the caller. If there is none it answers the request itself.
	Admit(w http.ResponseWriter, r *http.Request) (caller policy.Caller, ok bool)
	// StillAdmitted reports whether a request that was admitted would be
	// admitted now. It is cheap, and counts as no guess.
	StillAdmitted(r *http.Request) bool
}

// Auditor writes the audit log.
type Auditor interface {
	// Append writes one event, whose fields marshal to a JSON object, before it returns.
	Append(event string, fields any) error
}

// CallAuditor also keeps callers from filling the disk. Its methods are those of [audit.Log].
type CallAuditor interface {
	Auditor
	Room() error
	Sum(r *audit.CallRecord, extraBytes int) bool
}

// Holds keeps the calls that wait for a person, and hands them back to the proxy on release.
type Holds interface {
	// Keeps reports whether a caller may have a hold to join. It is asked about every call.
	Keeps(caller string) bool
	// Find returns the id of the hold that a repeat joins, or "".
	Find(ctx context.Context, key string) (id string, pending bool, err error)
	// Park files a hold, unless there is one to join under its key. The error
	// may be [ErrTooManyHolds].
	Park(ctx context.Context, hold *HeldRequest) (id string, joined bool, err error)
	// Await returns what has become of a hold, once it has ended, the client
	// has waited long enough, or ctx has ended.
	Await(ctx context.Context, id string) (Outcome, error)
}

// ErrTooManyHolds says that a caller has as many pending holds as it may.
var ErrTooManyHolds = errors.New("too many calls are waiting for approval")

// Observer is told as each call begins, with the request's _meta and HTTP
// headers, either of which may be nil. What it returns in trace is sent to the
// upstream, in both. It must not block.
type Observer func(meta json.RawMessage, header http.Header) (trace http.Header, end func(Summary))

// Summary is what became of a call. A client's text gets into it only as RequestID, or if policy names a rule after it.
type Summary struct {
	CallID    string
	Upstream  string   // empty if it was refused before one was found
	Method    string   // "other" for one that Postern does not know
	Tool      string   // empty unless the upstream lists it
	Prompt    string   // empty unless the upstream was asked for it
	Revision  string   // empty for one that Postern does not know
	RequestID string   // empty for a notification, and for an id that is too long to be just that
	ErrorCode string   // of the JSON-RPC error that the sender got, if it got one
	ToolError bool     // the sender got a result with isError
	Outcome   string   // as in the audit log
	Rules     []string // as in the audit log
	Listens   bool     // it lasts as long as its client likes
}
