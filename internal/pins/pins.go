// Package pins remembers the tools that each upstream had when it was first
// seen, so that a definition cannot change unnoticed.
//
// An app may define a tool differently for different clients, so a pin holds
// two sets of definitions, one a line: those that the app lists, and those that were accepted.
package pins

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// The statuses of a tool.
const (
	Accepted = "accepted"
	New      = "new"
	Changed  = "changed"
	Withheld = "withheld" // new, and perhaps a restricted tool under another name
)

const (
	// A tool that is not accepted may have been since, by a command. And another
	// replica may have seen an accepted one change.
	rereadAfter  = time.Second
	knownSubsets = 256
)

// Pins is safe for concurrent use.
type Pins struct {
	store     *store.Store
	log       *slog.Logger
	announce  func(Change)
	upstreams sync.Map // name to *upstream
}

type upstream struct {
	audiences audiences
	reading   sync.Mutex
	known     atomic.Pointer[snapshot]
}

type snapshot struct {
	pins    map[string]store.Pin
	gone    []string                     // the tools that the app no longer lists
	subsets *lru.Cache[uint64, struct{}] // the lists that lack only tools which other clients are shown
	read    time.Time
	version string
}

// Open returns the pins in a store. Announce is told of each change that this process finds.
func Open(s *store.Store, log *slog.Logger, announce func(Change)) *Pins {
	return &Pins{store: s, log: log, announce: announce}
}

// within reports whether each of some definitions is in a set.
func within(some, set string) bool {
	if some == set {
		return true
	}
	all := strings.Split(set, "\n")
	return !slices.ContainsFunc(strings.Split(some, "\n"), func(definition string) bool { return !slices.Contains(all, definition) })
}

func statusOf(accepted, definitions string) string {
	switch {
	case accepted == "":
		return New
	case !within(definitions, accepted):
		return Changed
	}
	return Accepted
}

func (p *Pins) upstream(name string) *upstream {
	entry, found := p.upstreams.Load(name)
	if !found {
		entry, _ = p.upstreams.LoadOrStore(name, new(upstream))
	}
	return entry.(*upstream)
}

// snapshot returns pins that were read after the given time.
func (p *Pins) snapshot(ctx context.Context, name string, since time.Time) (*snapshot, error) {
	u := p.upstream(name)
	if known := u.known.Load(); known != nil && known.read.After(since) {
		return known, nil
	}
	u.reading.Lock()
	defer u.reading.Unlock()
	known, now := u.known.Load(), time.Now()
	if known != nil && known.read.After(since) {
		return known, nil
	}
	version, err := p.store.PinsVersion(ctx)
	if err != nil {
		return nil, err
	}
	var fresh snapshot
	if known != nil && known.version == version {
		fresh = *known
	} else if fresh, err = p.read(ctx, name); err != nil {
		return nil, err
	}
	fresh.read, fresh.version = now, version
	u.known.Store(&fresh)
	return &fresh, nil
}

func (p *Pins) read(ctx context.Context, name string) (snapshot, error) {
	pins, err := p.store.Pins(ctx, name)
	s := snapshot{pins: make(map[string]store.Pin, len(pins))}
	s.subsets, _ = lru.New[uint64, struct{}](knownSubsets) // fails only for a size below one
	for _, pin := range pins {
		if s.pins[pin.Tool] = pin; pin.Seen == "" {
			s.gone = append(s.gone, pin.Tool)
		}
	}
	return s, err
}

// Status returns [Accepted], [New] or [Changed], and the names of the upstream's tools that have gone.
func (p *Pins) Status(ctx context.Context, upstream, tool, definition string) (status string, gone []string, err error) {
	known, err := p.snapshot(ctx, upstream, time.Time{})
	if err == nil && (p.store.Shared() || statusOf(known.pins[tool].Accepted, definition) != Accepted) {
		known, err = p.snapshot(ctx, upstream, time.Now().Add(-rereadAfter))
	}
	if err != nil {
		return "", nil, err
	}
	pin := known.pins[tool]
	if status = statusOf(pin.Accepted, definition); status == Accepted && pin.Seen != "" && !within(definition, pin.Seen) {
		status = Changed // the list that it is from is out of date
	}
	return status, known.gone, nil
}

// Has reports whether an upstream has ever listed a tool. It may find the app that has a name, and must decide nothing else.
func (p *Pins) Has(ctx context.Context, upstream, tool string) bool {
	known, err := p.snapshot(ctx, upstream, time.Now().Add(-rereadAfter))
	return err == nil && known.pins[tool].Tool != ""
}

// WithholdRenamed turns [New] into [Withheld] if policy restricts one of the gone tools by name.
func WithholdRenamed(ctx context.Context, rules *policy.Set, of policy.Upstream, status string, gone []string) (string, error) {
	if status != New {
		return status, nil
	}
	for _, tool := range gone {
		if restricted, err := rules.RestrictsByName(ctx, of, tool); restricted || err != nil {
			return Withheld, err
		}
	}
	return New, nil
}
