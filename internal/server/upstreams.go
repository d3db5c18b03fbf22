package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/sandbox"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

type runningUpstream struct {
	entry   config.Upstream
	sandbox *sandbox.Sandbox // nil unless it is a stdio child
	route   proxy.Route
}

// applyUpstreams gives the proxy the configured upstreams, which it closes. An error changes nothing.
func (s *Server) applyUpstreams(cfg *config.Config) error {
	next, err := s.buildUpstreams(cfg)
	if err != nil {
		return err
	}
	var routes []proxy.Route
	var adapters []upstream.Upstream
	for _, running := range next {
		routes, adapters = append(routes, running.route), append(adapters, running.route.Upstream)
	}
	s.vault.Serve(cfg.PublicURL, adapters)
	s.proxy.SetRoutes(routes)
	s.upstreams = next
	s.showUpstreams()
	return nil
}

// buildUpstreams keeps the running ones that have not changed. It starts nothing, so what it returns can be dropped.
func (s *Server) buildUpstreams(cfg *config.Config) (next map[string]runningUpstream, mistakes error) {
	next = map[string]runningUpstream{}
	for _, name := range cfg.Upstreams.Names() {
		entry := cfg.Upstreams[name]
		secrets := apps.SecretsOf(entry, s.policy.Current()).Texts
		if running, found := s.upstreams[name]; found && reflect.DeepEqual(running.entry, entry) && slices.Equal(running.route.Secrets, secrets) && !running.exposes(cfg) {
			next[name] = running
			continue
		}
		child := apps.SandboxOf(cfg, name)
		adapter, err := s.newAdapter(name, entry, secrets, child, int(cfg.Limits.ResponseBytes))
		if err != nil {
			mistakes = errors.Join(mistakes, cfg.Mistake(err.Error(), "upstreams", name))
		}
		next[name] = runningUpstream{entry, child, proxy.Route{
			Name: name, Profile: entry.Profile, Prefix: entry.Prefix, Upstream: adapter, Secrets: secrets,
			CallTimeout: entry.CallTimeout, SearchFrom: entry.SearchFrom(),
		}}
	}
	return next, mistakes
}

// exposes reports whether a child can reach a file that a new configuration makes Postern's own.
func (r runningUpstream) exposes(cfg *config.Config) bool {
	return r.sandbox != nil && r.sandbox.Exposes(apps.OwnFiles(cfg))
}

func (s *Server) newAdapter(name string, entry config.Upstream, secrets []string, child *sandbox.Sandbox, messageBytes int) (upstream.Upstream, error) {
	if entry.Type == config.InboxName {
		return mcp.InProcess(s.inbox.Server(s.version), mcp.Options{Name: name, MessageBytes: messageBytes, Log: s.log}), nil
	}
	return entry.App.(apps.App).New(apps.Env{
		Name: name, MessageBytes: messageBytes, Store: s.store, Vault: s.vault, Sandbox: child, Stopping: s.stopping, Version: s.version, Log: s.log,
		Mask:  s.logMask(policy.Upstream{Name: name, Profile: entry.Profile}, mask.NewCompiler(secrets, &s.learned.all)),
		Learn: func(secrets []string) { s.learned.set(name, secrets) },
		SecretsIn: func(name, value string) []string {
			return s.policy.Current().SecretsIn(context.Background(), "saved", name, value)
		},
	})
}

// learnedSecrets gathers the secrets that adapters find in their apps. They outlast a reload.
type learnedSecrets struct {
	all mask.Learned

	mu         sync.Mutex
	byUpstream map[string][]string
}

func (l *learnedSecrets) set(upstream string, secrets []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byUpstream == nil {
		l.byUpstream = map[string][]string{}
	}
	l.byUpstream[upstream] = secrets
	l.all.Set(slices.Concat(slices.Collect(maps.Values(l.byUpstream))...))
}

// logMask masks what a child writes to stderr as policy masks its notifications.
func (s *Server) logMask(of policy.Upstream, masks *mask.Compiler) func(string) string {
	return func(text string) string { return masks.Undecided(s.policy.Current(), of, nil, text) }
}

func (s *Server) announceTools(change pins.Change) {
	s.notifier.Announce(notify.Announcement{
		Event: "tools", ID: change.Upstream, Title: fmt.Sprintf("%s has %s tools", change.Upstream, change.Status),
		Text: change.Names() + "\nLook them over in the console's Tools, or with `postern tools list`.",
	})
}
