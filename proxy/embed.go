package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// Options says what a [Handler] guards, and how. All but Log are required.
type Options struct {
	// Policy decides. The Host and Origin guards read the Hosts and PublicURL that it was loaded with.
	Policy *policy.Engine
	// DataDir is a private folder for keys, limits, pins and the audit log.
	DataDir string
	// Authenticate says who sent a request. It is asked again each second for a stream that stays open.
	Authenticate func(*http.Request) (caller policy.Caller, ok bool)
	Routes       []Route
	Log          *slog.Logger
}

// Handler serves /mcp and /mcp/NAME in a program other than Postern. It has
// nobody to approve calls, so it refuses one that policy would hold.
type Handler struct {
	gate  http.Handler
	close func() error
}

// New returns a handler, which takes over the routes' upstreams.
func New(ctx context.Context, options Options) (*Handler, error) {
	if options.Policy == nil || options.DataDir == "" || options.Authenticate == nil {
		return nil, errors.New("proxy.Options needs Policy, DataDir and Authenticate")
	}
	log := cmp.Or(options.Log, slog.Default())
	state, err := store.Open(ctx, options.DataDir)
	if err != nil {
		return nil, err
	}
	records, err := audit.Open(filepath.Join(options.DataDir, "audit"), log)
	if err != nil {
		return nil, errors.Join(err, state.Close())
	}
	p, err := Assemble(ctx, dispatch.Services{
		Policy: options.Policy, SignIn: authenticator{options.Authenticate, records}, Store: state, Ledger: ledger.New(state), Audit: records, Log: log,
		Pins: pins.Open(state, log, func(pins.Change) {
			_ = state.DeliverNotes(context.Background(), records.Append) // a note that stays is delivered with the next
		}),
	})
	if err != nil {
		return nil, errors.Join(err, records.Close(), state.Close())
	}
	p.SetRoutes(options.Routes)
	decide := func(ctx context.Context, in *policy.HTTPInput) (*policy.Decision, error) {
		return options.Policy.Current().HTTP(ctx, in)
	}
	return &Handler{
		gate:  gate.New(gate.Options{Decide: decide, Refused: records.Refused, Log: log}, p),
		close: func() error { return errors.Join(p.Close(), records.Close(), state.Close()) },
	}, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.gate.ServeHTTP(w, r) }

// Close closes the upstreams and the files in DataDir, without waiting for calls.
func (h *Handler) Close() error { return h.close() }

type authenticator struct {
	authenticate func(*http.Request) (policy.Caller, bool)
	records      *audit.Log
}

func (a authenticator) Admit(w http.ResponseWriter, r *http.Request) (policy.Caller, bool) {
	caller, ok := a.authenticate(r)
	if ok = ok && caller.ID != ""; !ok {
		a.records.Refused(gate.Address(r), "unauthenticated")
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "Sign in first.", http.StatusUnauthorized)
	}
	return caller, ok
}

func (a authenticator) StillAdmitted(r *http.Request) bool {
	_, ok := a.authenticate(r)
	return ok
}
