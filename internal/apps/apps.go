// Package apps has the types of upstream. Each is one file here, with its
// keys, their checks and the constructor of its adapter, and adds itself to [Types].
package apps

import (
	"log/slog"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/sandbox"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/upstream"
)

// Types is what [config.Load] needs to read the upstreams. Each makes an [App].
var Types = config.Types{}

// App is the keys of one upstream: a struct with yaml tags, as package config describes.
type App interface {
	config.App
	// Values lists the configured texts that are credentials, or may be.
	Values() []Value
	// New makes the adapter. It reaches no app and starts no child, so that
	// `postern check` can call it, and drop what it returns.
	New(Env) (upstream.Upstream, error)
}

// Env is what the server gives to an adapter.
type Env struct {
	Name         string
	MessageBytes int
	Mask         func(string) string // for text that the app sends to the log
	// Learn has secrets that turn up at run time masked everywhere. SecretsIn asks policy which texts of a value that an app keeps are such.
	Learn     func(secrets []string)
	SecretsIn func(name, value string) []string
	Store     *store.Store       // nil for `postern check`
	Vault     *credentials.Vault // the same
	Sandbox   *sandbox.Sandbox   // from [SandboxOf]
	Stopping  <-chan struct{}    // closed when the server begins to stop
	Version   string
	Log       *slog.Logger
}

func register(name string, empty func() App) {
	Types[name] = func() config.App { return empty() }
}
