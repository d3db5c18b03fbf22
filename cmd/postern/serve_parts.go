package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/console"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/server/connlimit"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/telemetry/metrics"
	"github.com/postern-mcp/postern/internal/telemetry/tracing"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
)

// server is the parts of a running Postern.
type server struct {
	cfg      *config.Config // in force; only the goroutine that runs the server uses it
	log      *slog.Logger
	listener net.Listener

	store     *store.Store
	ledger    *ledger.Ledger
	audit     *audit.Log
	policy    *policy.Engine
	signIn    *signIn
	proxy     *proxy.Proxy
	upstreams *upstreams
	approvals *approval.Service
	inbox     *inbox.Inbox
	notifier  *notify.Notifier
	console   *console.Console
	http      *http.Server

	connections *connlimit.Limiter
	metrics     *metrics.Metrics // nil unless configured
	tracer      *tracing.Tracer  // likewise

	routes   atomic.Pointer[http.Handler]
	open     atomic.Int64 // all requests
	underWay atomic.Int64 // those that the drain waits for
	draining atomic.Bool
	failed   chan error // why the listener stopped
	closers  []func() error
}

// openServer starts the parts in order, and serves on the listener, which it then owns.
func openServer(ctx context.Context, cfg *config.Config, listener net.Listener, log *slog.Logger) (*server, error) {
	s := &server{cfg: cfg, log: log, listener: listener, failed: make(chan error, 1)}
	for _, open := range []func(context.Context) error{
		s.openPolicy, // first, so that a mistake in it leaves nothing behind
		s.openObservers,
		s.openState,
		s.watchPolicy,
		s.openSignIn,
		s.openApprovals,
		s.openInbox,
		s.openProxy,
		s.releaseHolds,
		s.runSources,
		s.openConsole,
		s.openHTTP,
	} {
		if err := open(ctx); err != nil {
			listener.Close()
			return nil, errors.Join(err, s.close())
		}
	}
	return s, nil
}

// atClose registers a step of closing. The steps run in reverse.
func (s *server) atClose(step func() error) {
	s.closers = append(s.closers, step)
}

// background runs work until the parts that were opened after it have closed.
func (s *server) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	s.atClose(func() error {
		cancel()
		<-done
		return nil
	})
}

func (s *server) close() (err error) {
	for _, step := range slices.Backward(s.closers) {
		err = errors.Join(err, step())
	}
	return err
}

func (s *server) openState(ctx context.Context) (err error) {
	if s.store, err = openStoreOf(ctx, s.cfg); err != nil {
		return err
	}
	s.atClose(s.store.Close)
	// The audit log's lock is what keeps a second server out of the directory.
	if s.audit, err = audit.Open(auditDir(s.cfg), s.log); err != nil {
		return err
	}
	s.atClose(s.audit.Close)
	if err := configureAudit(s.audit, s.cfg.Audit); err != nil {
		return err
	}
	if s.store.Shared() {
		host, _ := os.Hostname() // the name is only for people to read
		s.audit.Share(s.store, host+" "+s.listener.Addr().String())
	}
	s.ledger = ledger.New(s.store)
	return os.WriteFile(filepath.Join(s.cfg.DataDir, urlFile), []byte(s.cfg.PublicURL+"\n"), 0o600)
}

func (s *server) openSignIn(ctx context.Context) (err error) {
	s.signIn, err = newSignIn(ctx, s.cfg, signInParts{
		// A ledger of its own, so that strangers cannot fill the one that counts calls.
		Store: s.store, Ledger: ledger.New(s.store), Audit: s.countedAudit(), Log: s.log,
		Rules: func() auth.Rules { return s.policy.Current() },
	})
	if err != nil {
		return err
	}
	s.atClose(s.signIn.Close)
	// Shown at once, because it is stored even if a later part fails to open.
	if password := s.signIn.Generated; password != "" {
		fmt.Printf("\n  Password: %s\n\n  It is shown only now; `postern password reset` makes another.\n  `postern connect` prints the set-up for your client.\n\n", paint(bold, password))
	}
	return nil
}

func (s *server) openProxy(ctx context.Context) error {
	sealKey, err := s.store.Key(ctx, "seal")
	if err != nil {
		return err
	}
	s.upstreams = newUpstreams(upstreamParts{Store: s.store, Inbox: s.inbox, Policy: s.policy, Log: s.log, Version: version()})
	s.proxy, err = proxy.New(proxy.Options{
		Policy: s.policy, SignIn: vouching{s.signIn}, Ledger: s.ledger, Pins: pins.Open(s.store), Holds: s.approvals, Audit: s.audit,
		SealKey: sealKey, RequestBytes: int64(s.cfg.Limits.RequestBytes), Version: version(), Log: s.log, Observer: s.observer(),
	})
	if err != nil {
		return err
	}
	s.atClose(s.proxy.Close)
	return s.upstreams.apply(s.cfg, s.proxy)
}
