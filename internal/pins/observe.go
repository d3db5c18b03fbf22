package pins

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/store"
)

const (
	maxVariants = 16   // definitions of one tool at one time
	maxGone     = 1000 // tools of one upstream that are remembered though they were never accepted
	namesShown  = 20

	eventPinned = "tools_pinned"
)

var seed = maphash.MakeSeed()

// Listing is the tools that one client was shown: their definitions, in one spelling, by name.
type Listing map[string]string

// Change is the tools of one upstream that have just been found [New] or [Changed].
type Change struct {
	Upstream, Status string
	Tools            []string
}

// Names lists the first of the tools, for a person.
func (c Change) Names() string {
	names := fmt.Sprintf("%.100q", c.Tools[:min(len(c.Tools), namesShown)])
	if more := len(c.Tools) - namesShown; more > 0 {
		return fmt.Sprintf("%s and %d more", names, more)
	}
	return names
}

// Observe records a client's whole list of tools, or one page of it. If that differs from the pins, survey says what the
// app shows Postern itself, or nil if it shows nothing. That tells a change in the app from a difference between clients.
func (p *Pins) Observe(ctx context.Context, upstream string, client uint64, tools Listing, whole bool, survey func() []Listing) error {
	known, err := p.snapshot(ctx, upstream, time.Now().Add(-rereadAfter))
	if err != nil {
		return err
	}
	var names uint64
	audiences := &p.upstream(upstream).audiences
	seen := !audiences.note(client, tools, whole)
	for name, definition := range tools {
		names, seen = names+maphash.String(seed, name), seen && within(definition, known.pins[name].Seen)
	}
	if seen && (!whole || len(tools)+len(known.gone) == len(known.pins) || known.subsets.Contains(names)) {
		return nil
	}
	found := observation{upstream: upstream, tools: tools, whole: whole, survey: survey()}
	found.private = audiences.update(client, tools, found.survey)
	var changes []store.PinChange
	err = p.store.ChangePins(ctx, upstream, func(pins []store.Pin) ([]store.PinChange, error) {
		changes = found.changes(pins)
		return changes, nil
	})
	if err != nil {
		return err
	}
	p.tell(upstream, changes)
	if known, err = p.snapshot(ctx, upstream, time.Now()); err == nil && whole {
		known.subsets.Add(names, struct{}{})
	}
	return err
}

func (p *Pins) tell(upstream string, changes []store.PinChange) {
	for _, status := range []string{New, Changed} {
		change := Change{Upstream: upstream, Status: status}
		for _, c := range changes {
			if c.Event == "tools_"+status {
				change.Tools = append(change.Tools, c.Tool)
			}
		}
		if len(change.Tools) > 0 {
			p.log.Warn("an upstream has "+status+" tools; look them over with `postern tools list`", "upstream", upstream, "tools", change.Names())
			p.announce(change)
		}
	}
}

// observation is a list that differs from the pins.
type observation struct {
	upstream string
	tools    Listing
	whole    bool
	survey   []Listing
	private  map[string]bool // the tools that only some clients are shown
}

func (o *observation) changes(pins []store.Pin) (changes []store.PinChange) {
	before := make(map[string]store.Pin, len(pins))
	for _, listing := range append([]Listing{o.tools}, o.survey...) {
		for name := range listing {
			before[name] = store.Pin{Upstream: o.upstream, Tool: name}
		}
	}
	for _, pin := range pins {
		before[pin.Tool] = pin
	}
	unacceptedGone := 0
	for _, name := range slices.Sorted(maps.Keys(before)) {
		old := before[name]
		change := store.PinChange{Pin: old}
		switch change.Seen = o.definitions(old); {
		case change.Seen == "" && old.Accepted == "":
			// Its name is kept, since a setting may restrict it.
			unacceptedGone++
			change.Forget = unacceptedGone > maxGone
		case change.Seen == "":
		case len(pins) == 0:
			change.Accepted, change.Event = change.Seen, eventPinned
		case within(change.Seen, old.Accepted):
			change.Seen = old.Accepted
		default:
			change.Event = "tools_" + statusOf(old.Accepted, change.Seen)
		}
		if change.Pin != old || change.Forget {
			changes = append(changes, change)
		}
	}
	return changes
}

// definitions returns the set that the app now lists for a tool.
func (o *observation) definitions(pin store.Pin) string {
	var own []string
	for _, listing := range o.survey {
		own = append(own, listing[pin.Tool])
	}
	shown := o.tools[pin.Tool]
	surveyed, now := setOf(own), setOf(append(own, shown))
	switch {
	case shown == "" && (o.private[pin.Tool] || o.survey == nil && !o.whole):
		return pin.Seen
	case o.survey == nil, now == "", surveyed != "" && !within(surveyed, pin.Seen), strings.Count(pin.Seen, "\n")+1 >= maxVariants && !within(now, pin.Seen):
		return now
	}
	// The app shows Postern what it did before, so what other clients were shown still holds.
	return setOf(append(strings.Split(pin.Seen, "\n"), shown))
}

func setOf(definitions []string) string {
	return strings.TrimPrefix(strings.Join(slices.Compact(slices.Sorted(slices.Values(definitions))), "\n"), "\n")
}
