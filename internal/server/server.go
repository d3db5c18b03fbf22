// Package server connects the parts of Postern, and starts, reloads and stops them in order.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/certs"
	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/oauth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/console"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/policybundle"
	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/server/connlimit"
	"github.com/postern-mcp/postern/internal/server/site"
	"github.com/postern-mcp/postern/internal/status"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/telemetry/metrics"
	"github.com/postern-mcp/postern/internal/telemetry/tracing"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
)

// Server is a running Postern. One goroutine at a time may call its methods, ServeHTTP aside.
type Server struct {
	cfg      *config.Config // in force; only the goroutine that runs the server uses it
	log      *slog.Logger
	listener net.Listener
	version  string

	store     *store.Store
	ledger    *ledger.Ledger
	audit     *audit.Log
	policy    *policy.Engine
	monitor   *policytool.Monitor
	signIn    *auth.Guard
	vault     *credentials.Vault
	oauth     *oauth.Server
	proxy     *proxy.Proxy
	upstreams map[string]runningUpstream
	learned   learnedSecrets
	approvals *approval.Service
	inbox     *inbox.Inbox
	notifier  *notify.Notifier
	console   *console.Console
	sites     *site.Sites
	http      *http.Server
	tls       *tls.Config // nil for plain HTTP
	acme      *certs.ACME // nil unless configured

	connections *connlimit.Limiter
	metrics     *metrics.Metrics // nil unless configured
	tracer      *tracing.Tracer  // nil unless configured

	bundle         *policybundle.Feed // nil unless configured
	pollNow        chan struct{}
	recordedPolicy atomic.Pointer[policy.Set] // that the audit log last named

	siteCertificates atomic.Pointer[map[string]*tls.Config]
	upstreamChecks   atomic.Pointer[[]status.UpstreamCheck]

	routes     atomic.Pointer[http.Handler]
	open       atomic.Int64 // all requests
	underWay   atomic.Int64 // those that the drain waits for
	draining   atomic.Bool
	stopping   chan struct{}  // closed as the drain begins
	failed     chan error     // why the listener stopped
	watching   bool           // the policy's files
	unreadyLog rate.Sometimes // anyone may ask /readyz
	closers    []func() error
}

// Options is what a server needs.
type Options struct {
	Config   *config.Config
	Listener net.Listener // the server closes it
	Version  string
	Log      *slog.Logger
	// ShowPassword is given the password that a server without a file generates at its first start.
	ShowPassword func(string)
}

// Open starts the parts in order, and serves. After a failure, it closes those that had started.
func Open(ctx context.Context, o Options) (*Server, error) {
	s := &Server{cfg: o.Config, log: o.Log, listener: o.Listener, version: o.Version, failed: make(chan error, 1), stopping: make(chan struct{})}
	s.unreadyLog.Interval = time.Minute
	for _, open := range []func(context.Context) error{
		s.openPolicy, // first, so that a mistake in it leaves nothing behind
		s.openObservers,
		s.openState,
		s.openMonitor,
		s.watchPolicy,
		s.pollBundle,
		s.openSignIn,
		func(ctx context.Context) error { return s.generatePassword(ctx, o.ShowPassword) },
		s.openApprovals,
		s.openInbox,
		s.openProxy,
		s.releaseHolds,
		s.runSources,
		s.openConsole,
		s.openSites,
		s.openHTTP,
		s.openStatus,
	} {
		if err := open(ctx); err != nil {
			o.Listener.Close()
			return nil, errors.Join(err, s.close())
		}
	}
	return s, nil
}

// atClose registers a step of closing. The steps run in reverse.
func (s *Server) atClose(step func() error) {
	s.closers = append(s.closers, step)
}

// background runs work until the parts that were opened after it have closed.
func (s *Server) background(work func(context.Context)) {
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

func (s *Server) close() (err error) {
	for _, step := range slices.Backward(s.closers) {
		err = errors.Join(err, step())
	}
	return err
}

func (s *Server) openProxy(ctx context.Context) (err error) {
	s.proxy, err = proxy.Assemble(ctx, dispatch.Services{
		Policy: s.policy, SignIn: vouching{s.signIn, s.vault}, Store: s.store, Ledger: s.ledger, Pins: pins.Open(s.store, s.log, s.announceTools),
		Holds: s.approvals, Audit: s.countedAudit(), Observer: s.observer(), Learned: &s.learned.all,
		RequestBytes: int64(s.cfg.Limits.RequestBytes), Memory: s.openMemory(), Version: s.version, Log: s.log,
	})
	if err != nil {
		return err
	}
	s.atClose(s.proxy.Close)
	return s.applyUpstreams(s.cfg)
}
