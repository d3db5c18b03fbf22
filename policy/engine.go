// Package policy asks Rego what may happen.
//
// [Load] compiles the shipped policies together with a team's own. Each request
// takes [Engine.Current] once, and puts its questions to that [Set].
package policy

import (
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"
)

// Options says what to load.
type Options struct {
	// Paths are files and folders of Rego. A file replaces the shipped one of
	// the same relative name.
	Paths []string
	// Trial are files and folders that [Set.Trial] evaluates as if they had been
	// moved into Paths. They have no effect on any decision.
	Trial []string
	// Settings is a JSON object, merged over the defaults into data.settings.
	Settings json.RawMessage
	// Hosts are the listen and public host:port, seen as data.server.hosts.
	Hosts []string
	// PublicURL is seen as data.server.public_url.
	PublicURL string
	// Upstreams are the configured upstreams' names. If there are any, a shipped
	// guard's setting that names another is refused.
	Upstreams []string
	// Location is the time zone of input.time. The default is the machine's.
	Location *time.Location
}

// Engine holds the policy in force, and replaces it without disturbing requests.
type Engine struct {
	current  atomic.Pointer[Set]
	reloaded chan struct{} // tells Watch that the paths may have changed

	mu      sync.Mutex // one load at a time
	options Options    // those of current
}

// Load compiles the policies. Its error names the file, the line and the mend,
// or holds a [*SettingError].
func Load(options Options) (*Engine, error) {
	e := &Engine{reloaded: make(chan struct{}, 1)}
	if err := e.Reload(options); err != nil {
		return nil, err
	}
	return e, nil
}

// Reload loads anew. A failure keeps the old policy and the old options.
func (e *Engine) Reload(options Options) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	found, err := readSources(options, false)
	if err != nil {
		return err
	}
	set, err := loadSet(found, options)
	if err != nil {
		return err
	}
	e.options = options
	e.current.Store(set)
	select {
	case e.reloaded <- struct{}{}:
	default:
	}
	return nil
}

// Current returns the policy in force.
func (e *Engine) Current() *Set { return e.current.Load() }
