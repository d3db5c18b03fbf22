package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/status"
)

// openStatus answers `postern status`. To add a line to it, add a check here.
func (s *Server) openStatus(context.Context) error {
	desk, err := status.OpenDesk(s.cfg.DataDir)
	if err != nil {
		return err
	}
	about := fmt.Sprintf("running since %s at %s/mcp (version %s, pid %d)", time.Now().Format(time.RFC3339), s.cfg.PublicURL, s.version, os.Getpid())
	parts := []status.Check{
		{Name: "server", Run: func(ctx context.Context) (string, error) {
			if trouble := s.unready(ctx); trouble != "" {
				return "", errors.New("running, but not ready: " + trouble)
			}
			return about, nil
		}},
		{Name: "clients", Run: s.clientsStatus},
		s.watchDisk(),
		{Name: "sources", Run: s.inbox.Status},
		{Name: "approvals", Run: func(ctx context.Context) (string, error) {
			pending, err := s.approvals.CountPending(ctx)
			return fmt.Sprint(pending, " waiting"), err
		}},
	}
	if s.bundle != nil {
		parts = append(parts, status.Check{Name: "bundle", Run: s.bundle.Status})
	}
	if host := s.cfg.PublicHost(); s.cfg.TLS != nil {
		parts = append(parts, status.Check{Name: "certificate", Run: func(context.Context) (string, error) { return s.certificateStatus(host) }})
	}
	s.background(func(ctx context.Context) {
		desk.Serve(ctx, func(ctx context.Context) status.Report { return status.Gather(ctx, parts, *s.upstreamChecks.Load()) })
	})
	return nil
}

func (s *Server) clientsStatus(ctx context.Context) (string, error) {
	access, err := s.signIn.Access(ctx)
	switch {
	case err != nil:
		return "", err
	case access.Off:
		return "", errors.New("all are shut out; `postern on` lets them in again")
	case !s.signIn.Open():
		return "", errors.New("none can sign in; set auth.password, or run `postern token create`")
	}
	return "can sign in", nil
}

func (s *Server) certificateStatus(host string) (string, error) {
	certificate := s.certificate(host)
	if certificate == nil {
		return "", fmt.Errorf("there is none for %s yet; the log has the cause", host)
	}
	until := certificate.NotAfter.Format(time.RFC3339)
	if time.Now().After(certificate.NotAfter) {
		return "", errors.New("it expired at " + until)
	}
	return "valid until " + until, nil
}

// showUpstreams gives `postern status` the upstreams that are now in force.
func (s *Server) showUpstreams() {
	var checks []status.UpstreamCheck
	for _, name := range slices.Sorted(maps.Keys(s.upstreams)) {
		probe := func(ctx context.Context) (string, error) {
			tools, err := s.proxy.Probe(ctx, name)
			return fmt.Sprint("answers, tools: ", tools), err
		}
		running := s.upstreams[name]
		checks = append(checks, status.UpstreamCheck{Check: status.Check{Name: name, Run: probe}, Type: running.entry.Type, Sandbox: running.sandbox})
	}
	s.upstreamChecks.Store(&checks)
}
