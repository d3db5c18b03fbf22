package proxy

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

// Options holds the parts that a [Proxy] needs. All but Observer are required.
type Options struct {
	Policy       *policy.Engine
	SignIn       SignIn
	Ledger       Ledger
	Pins         Pins
	Holds        Holds
	Audit        Auditor
	SealKey      []byte // 32 bytes that last across restarts
	RequestBytes int64  // the largest message that a client may send
	Version      string
	Log          *slog.Logger
	Observer     Observer
}

// Route puts one upstream at /mcp/NAME and into /mcp.
type Route struct {
	Name     string
	Profile  string
	Prefix   string // put before the names of its tools and prompts
	Upstream upstream.Upstream
	Secrets  []string // its credentials, which are always masked
	// CallTimeout is how long one call may take; half an hour if zero.
	CallTimeout time.Duration
}

// SignIn says who sent a request.
type SignIn interface {
	// Admit returns the caller. If there is none it answers the request itself.
	Admit(w http.ResponseWriter, r *http.Request) (caller policy.Caller, ok bool)
	// StillAdmitted reports whether a request that was admitted would be
	// admitted now. It is cheap, and counts as no guess.
	StillAdmitted(r *http.Request) bool
}

// Ledger keeps what policy has counted and marked.
type Ledger interface {
	// Reserve charges all the limits or none. If one has no room it is returned,
	// with the time until it has; zero means that waiting will not help.
	Reserve(ctx context.Context, limits []policy.Limit) (over *policy.Limit, retryAfter time.Duration, err error)
	// Refund takes back a reservation whose call never left.
	Refund(ctx context.Context, limits []policy.Limit) error
	Mark(ctx context.Context, caller string, marks []policy.Mark) error
	Marks(ctx context.Context, caller string) ([]string, error)
}

// Pins remembers tool definitions. Equal definitions have equal bytes.
type Pins interface {
	// Observe records an upstream's tools, by name: its whole list, or one
	// page. The first sight of an upstream accepts them all.
	Observe(ctx context.Context, upstream string, tools map[string]json.RawMessage, whole bool) error
	// Status is "accepted", "new" or "changed".
	Status(ctx context.Context, upstream, tool string, definition json.RawMessage) (string, error)
}

// Auditor writes the audit log.
type Auditor interface {
	// Append writes one event, whose fields marshal to a JSON object, before it returns.
	Append(event string, fields any) error
}
