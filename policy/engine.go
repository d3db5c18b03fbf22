// Package policy asks Rego what may happen.
//
// [Load] compiles the shipped policies together with a team's own. Each request
// takes [Engine.Current] once, and puts its questions to that [Set].
package policy

import (
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Options says what to load.
type Options struct {
	// Paths are files and folders of Rego and data, added to the shipped ones.
	Paths []string
	// Bundle, unless it is nil, gives the bundle to start with, which adds to them as well.
	// Only [Engine.UseBundle] replaces that.
	Bundle func() (*Bundle, error)
	// Replace names the shipped files that a file of the same relative name may
	// stand in for. Any other such file is refused.
	Replace []string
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
	// Prefixes are the upstreams' prefixes, by name, seen as data.server.prefixes.
	Prefixes map[string]string
	// Profiles are those of the upstreams. [Engine.Watch] refuses an edit that removes one.
	// If there are any, the other shipped profiles are not compiled.
	Profiles []string
	// Location is the time zone of input.time. The default is the machine's.
	Location *time.Location

	// formerProfiles stay compiled, since an upstream takes calls for a moment after the reload that removes it.
	formerProfiles []string
}

// Engine holds the policy in force, and replaces it without disturbing requests.
type Engine struct {
	current   atomic.Pointer[Set]
	reloaded  chan struct{} // tells Watch that the paths may have changed
	dropDelay time.Duration

	mu      sync.Mutex // one load at a time
	options Options    // those of current
}

// Load compiles the policies. Its error names the file, the line and the mend,
// or holds a [*SettingError] or [*ReplaceError].
func Load(options Options) (*Engine, error) {
	e := &Engine{reloaded: make(chan struct{}, 1), dropDelay: DropDelay}
	if err := e.Reload(options); err != nil {
		return nil, err
	}
	return e, nil
}

// Reload loads anew, and drops at once what the files no longer have. A
// failure keeps the old policy and the old options.
func (e *Engine) Reload(options Options) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	options.formerProfiles = slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.options.formerProfiles, e.options.Profiles))))
	if running := e.Current(); running != nil && running.Bundle() != nil && options.Bundle != nil {
		options.Bundle = running.Bundle().Itself
	}
	found, err := readSources(options, false)
	if err != nil {
		return err
	}
	set, err := loadSet(found, options)
	if err != nil {
		return err
	}
	e.putInForce(set, options)
	return nil
}

// UseBundle puts another bundle in force, all at once. The folders count as they last
// loaded, so a deploy that is under way in one changes nothing. A failure keeps the old policy.
func (e *Engine) UseBundle(bundle *Bundle) (*Set, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	running := e.Current()
	found, err := running.sources.disk.with(bundle, e.options.Replace)
	if err != nil {
		return running, err
	}
	next, err := loadSet(found, e.options)
	if next == nil { // a broken trial is left out, and holds up no bundle
		return running, err
	}
	if err := checkProfilesStay(running, next, e.options.Profiles); err != nil {
		return running, err
	}
	next.earlier = running.earlier
	e.putInForce(next, e.options)
	return next, nil
}

func (e *Engine) putInForce(set *Set, options Options) {
	if e.options = options; set.Bundle() != nil {
		e.options.Bundle = set.Bundle().Itself
	}
	e.current.Store(set)
	select {
	case e.reloaded <- struct{}{}:
	default:
	}
}

// Current returns the policy in force.
func (e *Engine) Current() *Set { return e.current.Load() }
