package main

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/kangentic"
	"github.com/postern-mcp/postern/upstream/kanna"
	"github.com/postern-mcp/postern/upstream/mcp"
	"github.com/postern-mcp/postern/upstream/nats"
)

type upstreamParts struct {
	Store   *store.Store
	Policy  *policy.Engine
	Inbox   *inbox.Inbox
	Log     *slog.Logger
	Version string
}

// upstreams makes the adapters that a configuration names. The proxy closes them.
type upstreams struct {
	upstreamParts
	running map[string]runningUpstream
}

type runningUpstream struct {
	entry config.Upstream
	route proxy.Route
}

func newUpstreams(parts upstreamParts) *upstreams { return &upstreams{upstreamParts: parts} }

// apply gives the proxy the configured upstreams, keeping those that have not changed. An error changes nothing.
func (u *upstreams) apply(cfg *config.Config, p *proxy.Proxy) error {
	next, err := u.build(cfg)
	if err != nil {
		return err
	}
	var routes []proxy.Route
	for _, running := range next {
		routes = append(routes, running.route)
	}
	p.SetRoutes(routes)
	u.running = next
	return nil
}

// build reaches no app and starts no child, so what it returns can simply be dropped.
func (u *upstreams) build(cfg *config.Config) (map[string]runningUpstream, error) {
	next := map[string]runningUpstream{}
	var mistakes []error
	for _, name := range cfg.Upstreams.Names() {
		entry := cfg.Upstreams[name]
		if running, found := u.running[name]; found && reflect.DeepEqual(running.entry, entry) {
			next[name] = running
			continue
		}
		adapter, err := u.adapter(name, entry, int(cfg.Limits.ResponseBytes))
		if err != nil {
			mistakes = append(mistakes, cfg.Mistake(err.Error(), "upstreams", name))
		}
		next[name] = runningUpstream{entry, proxy.Route{
			Name: name, Profile: entry.Profile, Prefix: entry.Prefix, Upstream: adapter, Secrets: entry.App.Secrets(), CallTimeout: entry.CallTimeout,
		}}
	}
	return next, errors.Join(mistakes...)
}

func (u *upstreams) adapter(name string, entry config.Upstream, messageBytes int) (upstream.Upstream, error) {
	switch app := entry.App.(type) {
	case *config.MCP:
		return u.mcpAdapter(name, entry, app, messageBytes)
	case *config.Kanna:
		return kanna.New(kanna.Options{
			Name: name, URL: app.URL, Password: app.Password, Attribute: app.Attribute, Timeout: app.Timeout,
			Mask:  u.logMask(policy.Upstream{Name: name, Profile: entry.Profile}, mask.NewCompiler(app.Secrets())),
			Sends: u.Store, Lock: replicaLock(u.Store), MessageBytes: messageBytes, Version: u.Version, Log: u.Log,
		})
	case *config.Kangentic:
		return kangentic.New(kangentic.Options{Name: name, ProjectDir: app.ProjectDir, MessageBytes: messageBytes, Log: u.Log})
	case *config.Inbox:
		return mcp.InProcess(u.Inbox.Server(u.Version), mcp.Options{Name: name, MessageBytes: messageBytes, Log: u.Log}), nil
	case *config.NATS:
		return u.natsAdapter(name, entry, app, messageBytes)
	}
	return nil, fmt.Errorf("the type %q has no adapter", entry.Type)
}

func (u *upstreams) mcpAdapter(name string, entry config.Upstream, app *config.MCP, messageBytes int) (upstream.Upstream, error) {
	options := mcp.Options{
		Name: name, MessageBytes: messageBytes, Log: u.Log,
		URL: app.URL, Header: http.Header{}, SSE: app.Transport == "sse", Command: app.Command, Dir: app.Dir, HungAfter: app.HungAfter,
	}
	for header, value := range app.Headers {
		options.Header.Set(header, value)
	}
	for _, variable := range slices.Sorted(maps.Keys(app.Env)) {
		options.Env = append(options.Env, variable+"="+app.Env[variable])
	}
	if len(app.Command) > 0 {
		options.Mask = u.logMask(policy.Upstream{Name: name, Profile: entry.Profile}, mask.NewCompiler(app.Secrets()))
	}
	if app.CAFile != "" {
		var err error
		if options.RootCAs, err = systemRootsWith(app.CAFile); err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
	}
	if app.OAuth != nil || app.CallerHeader != nil {
		options.URL, options.Locate = "", credentials.Locator(name, app, options.Header, options.RootCAs)
	}
	return mcp.New(options)
}

func (u *upstreams) natsAdapter(name string, entry config.Upstream, app *config.NATS, messageBytes int) (upstream.Upstream, error) {
	options := nats.Options{
		Name: name, URL: app.URL, Subjects: app.Subjects, DenySubjects: app.DenySubjects,
		Mask:         u.logMask(policy.Upstream{Name: name, Profile: entry.Profile}, mask.NewCompiler(app.Secrets())),
		PayloadBytes: int(app.PayloadBytes), CaptureBytes: int(app.CaptureBytes), MessageBytes: messageBytes, Version: u.Version, Log: u.Log,
	}
	for _, login := range app.AllLogins() {
		options.Logins = append(options.Logins, nats.Login(login))
	}
	if app.CAFile != "" {
		var err error
		if options.RootCAs, err = systemRootsWith(app.CAFile); err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
	}
	return nats.New(options)
}

// logMask masks what a child writes to stderr as policy masks its notifications.
func (u *upstreams) logMask(of policy.Upstream, masks *mask.Compiler) func(string) string {
	const method = "notifications/message"
	input := &policy.RequestInput{Method: method, Action: policy.Action{Name: method, Risk: policy.RiskRead}, Upstream: of, Caller: policy.Caller{ID: "postern"}}
	return func(text string) string {
		if decision, err := u.Policy.Current().Request(context.Background(), input); err == nil && len(decision.Lookups) == 0 {
			if masker, err := masks.Compile(decision.Masks, nil); err == nil {
				return masker.Text(text)
			}
		}
		return "(left out, because the policy could not say how to mask it)"
	}
}

func systemRootsWith(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s has no certificate; give a PEM file, which starts with -----BEGIN CERTIFICATE-----", file)
	}
	return roots, nil
}
