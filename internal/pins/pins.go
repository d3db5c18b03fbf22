// Package pins remembers the tools that each upstream had when it was first
// seen, so that a definition cannot change unnoticed.
package pins

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/store"
)

// The statuses of a tool.
const (
	Accepted = "accepted"
	New      = "new"
	Changed  = "changed"
)

// A tool that is not accepted may have been since, by a command. And another
// replica may have seen an accepted one change.
const rereadAfter = time.Second

// Pins is safe for concurrent use.
type Pins struct {
	store     *store.Store
	upstreams sync.Map // name to *upstream
}

type upstream struct {
	reading sync.Mutex
	known   atomic.Pointer[snapshot]
}

type snapshot struct {
	pins    map[string]store.Pin
	listed  int // how many of them the upstream has now
	read    time.Time
	version string
}

// Open returns the pins in a store.
func Open(s *store.Store) *Pins { return &Pins{store: s} }

// StatusOf compares a definition with the one that was accepted.
func StatusOf[Text string | json.RawMessage](accepted string, definition Text) string {
	switch {
	case accepted == "":
		return New
	case accepted != string(definition):
		return Changed
	}
	return Accepted
}

// snapshot returns pins that were read after the given time.
func (p *Pins) snapshot(ctx context.Context, name string, after time.Time) (*snapshot, error) {
	entry, found := p.upstreams.Load(name)
	if !found {
		entry, _ = p.upstreams.LoadOrStore(name, new(upstream))
	}
	u := entry.(*upstream)
	if known := u.known.Load(); known != nil && known.read.After(after) {
		return known, nil
	}
	u.reading.Lock()
	defer u.reading.Unlock()
	if known := u.known.Load(); known != nil && known.read.After(after) {
		return known, nil
	}
	fresh := &snapshot{pins: map[string]store.Pin{}, read: time.Now()}
	var err error
	if fresh.version, err = p.store.PinsVersion(ctx); err != nil {
		return nil, err
	}
	if known := u.known.Load(); known != nil && known.version == fresh.version {
		fresh.pins, fresh.listed = known.pins, known.listed
		u.known.Store(fresh)
		return fresh, nil
	}
	pins, err := p.store.Pins(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, pin := range pins {
		if fresh.pins[pin.Tool] = pin; pin.Seen != "" {
			fresh.listed++
		}
	}
	u.known.Store(fresh)
	return fresh, nil
}

// Status is [Accepted], [New] or [Changed].
func (p *Pins) Status(ctx context.Context, upstream, tool string, definition json.RawMessage) (string, error) {
	known, err := p.snapshot(ctx, upstream, time.Time{})
	if err == nil && (p.store.Shared() || StatusOf(known.pins[tool].Accepted, definition) != Accepted) {
		known, err = p.snapshot(ctx, upstream, time.Now().Add(-rereadAfter))
	}
	if err != nil {
		return "", err
	}
	pin := known.pins[tool]
	status := StatusOf(pin.Accepted, definition)
	if p.store.Shared() && status == Accepted && pin.Seen != "" && pin.Seen != pin.Accepted {
		status = Changed // this replica's list is out of date
	}
	return status, nil
}

// Observe records an upstream's whole list of tools, or one page of it.
func (p *Pins) Observe(ctx context.Context, upstream string, tools map[string]json.RawMessage, whole bool) error {
	known, err := p.snapshot(ctx, upstream, time.Now().Add(-rereadAfter))
	if err != nil || known.has(tools, whole) {
		return err
	}
	err = p.store.ChangePins(ctx, upstream, func(pins []store.Pin) ([]store.PinChange, error) {
		return observed(upstream, pins, tools, whole), nil
	})
	if err == nil {
		_, err = p.snapshot(ctx, upstream, time.Now())
	}
	return err
}

func (s *snapshot) has(tools map[string]json.RawMessage, whole bool) bool {
	for name, definition := range tools {
		if s.pins[name].Seen != string(definition) {
			return false
		}
	}
	return !whole || len(tools) == s.listed
}

func observed(upstream string, pins []store.Pin, tools map[string]json.RawMessage, whole bool) (changes []store.PinChange) {
	before := make(map[string]store.Pin, len(pins))
	for _, pin := range pins {
		if before[pin.Tool] = pin; whole && pin.Seen != "" && tools[pin.Tool] == nil {
			pin.Seen = ""
			changes = append(changes, store.PinChange{Pin: pin})
		}
	}
	for name, definition := range tools {
		change := store.PinChange{Pin: store.Pin{Upstream: upstream, Tool: name, Accepted: before[name].Accepted, Seen: string(definition)}}
		switch status := StatusOf(change.Accepted, definition); {
		case before[name].Seen == change.Seen:
			continue
		case len(pins) == 0:
			change.Accepted, change.Event = change.Seen, "tools_pinned"
		case status != Accepted:
			change.Event = "tools_" + status
		}
		changes = append(changes, change)
	}
	slices.SortFunc(changes, func(a, b store.PinChange) int { return cmp.Compare(a.Tool, b.Tool) })
	return changes
}

// StaleError says that what someone asked to accept is not what the upstream lists.
type StaleError string

func (e StaleError) Error() string { return string(e) }

// Accept accepts one tool as it was last listed, or all for "". If shown is not
// empty, the tool's [Digest] must still be that. It returns the pins as they were before.
func Accept(ctx context.Context, s *store.Store, upstream, tool, shown string) (accepted []store.Pin, err error) {
	err = s.ChangePins(ctx, upstream, func(pins []store.Pin) (changes []store.PinChange, err error) {
		accepted = nil
		if len(pins) == 0 {
			return nil, StaleError(fmt.Sprintf("no tools of an upstream %q have been seen; `postern tools list` shows the names", upstream))
		}
		pins = slices.DeleteFunc(pins, func(pin store.Pin) bool { return pin.Seen == "" || tool != "" && pin.Tool != tool })
		if tool != "" && len(pins) == 0 {
			return nil, StaleError(fmt.Sprintf("%s has no tool %q; give the app's own name for it, without any prefix", upstream, tool))
		}
		for _, pin := range pins {
			if shown != "" && Digest(pin) != shown {
				return nil, StaleError(fmt.Sprintf("%q has changed again since it was shown; look at it once more", pin.Tool))
			}
			if pin.Accepted != pin.Seen {
				accepted = append(accepted, pin)
				pin.Accepted = pin.Seen
				changes = append(changes, store.PinChange{Pin: pin, Event: "tools_accepted"})
			}
		}
		return changes, nil
	})
	return accepted, err
}
