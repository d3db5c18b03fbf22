package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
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
		{Name: "policy", Run: s.policyStatus},
		{Name: "sites", Run: s.sitesStatus},
		{Name: "lists", Run: s.proxy.ListStatus},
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
		desk.Serve(ctx, func(ctx context.Context) status.Report {
			report := status.Gather(ctx, parts, *s.upstreamChecks.Load())
			for _, finding := range s.monitor.Found() {
				report.Findings = append(report.Findings, finding.Text)
			}
			return report
		})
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
	var failure error
	if s.acme != nil {
		failure = s.acme.Failure(host)
	}
	certificate := s.certificate(host)
	switch {
	case certificate == nil && failure != nil:
		return "", fmt.Errorf("there is none for %s; check that its DNS points here, and that port 80 or 443 is open: %w", host, failure)
	case certificate == nil:
		return "", fmt.Errorf("there is none for %s yet", host)
	}
	until := certificate.NotAfter.Format(time.RFC3339)
	switch {
	case failure != nil:
		return "", fmt.Errorf("the one for %s ends at %s, and renewing it failed: %w", host, until, failure)
	case time.Now().After(certificate.NotAfter):
		return "", fmt.Errorf("the one for %s expired at %s", host, until)
	}
	return "valid until " + until, nil
}

func (s *Server) sitesStatus(ctx context.Context) (string, error) {
	names := s.sites.Names()
	failures := make([]error, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		checks.Go(func() {
			if failures[i] = s.sites.Reach(ctx, name); failures[i] == nil && s.cfg.TLS != nil {
				if _, err := s.certificateStatus(name); err != nil {
					failures[i] = fmt.Errorf("certificate: %w", err)
				}
			}
		})
	}
	checks.Wait()
	if err := errors.Join(failures...); err != nil {
		return "", errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return cmp.Or(strings.Join(names, ", "), "none"), nil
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
