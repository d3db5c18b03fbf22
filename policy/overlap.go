package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/shopspring/decimal"
)

// A deploy passes through states that nobody meant: a file is gone for a moment,
// or half written. So when saved files lack a rule that is in force, the revision
// that has it overlaps with the new one, and a request must satisfy both. What
// the files add applies at once. The watcher ends the overlap.

// maxOverlap bounds the revisions that each request is put to, while an editor
// saves again and again.
const maxOverlap = 8

// inventory is the rules of one revision. A data file counts as one.
type inventory struct {
	locations map[string]string // by package and text, FILE:LINE
	paths     map[string]bool   // the policy paths that have any
}

func inventoryOf(p *program, found *sources) inventory {
	all := inventory{locations: map[string]string{}, paths: map[string]bool{}}
	for _, file := range found.dataFiles {
		all.locations[hashOf(file.path, file.text)] = file.name
		all.paths[file.root] = true
	}
	for _, file := range found.files {
		module := p.parsed[file.name]
		if module == nil {
			continue // a profile that is not in use
		}
		for _, rule := range module.Rules {
			all.locations[hashOf(module.Package.String(), rule.String())] = fileAndLine(rule.Location)
			all.paths[file.root] = true
		}
	}
	delete(all.paths, "") // the other layers have no path
	return all
}

// followedBy returns next, overlapping with whichever revisions in force have a
// rule that it lacks. An edited rule counts, since a cut one looks the same.
func (s *Set) followedBy(next *Set) *Set {
	covered := maps.Clone(next.rules().locations)
	var earlier []*Set
	for _, revision := range append(slices.Clip(s.earlier), s.overlapping(nil)) {
		before := len(covered)
		if maps.Copy(covered, revision.rules().locations); len(covered) > before {
			earlier = append(earlier, revision)
		}
	}
	if len(earlier) > maxOverlap {
		earlier = slices.Delete(earlier, maxOverlap/2, maxOverlap/2+1) // its own rules were only ever a passing draft
	}
	return next.overlapping(earlier)
}

// settled ends the overlap, except for a policy path that has lost all its rules.
func (s *Set) settled() *Set {
	var earlier []*Set
	for _, revision := range s.earlier {
		if len(s.emptiedSince(revision)) > 0 {
			earlier = append(earlier, revision)
		}
	}
	if len(earlier) == len(s.earlier) {
		return s
	}
	return s.overlapping(earlier)
}

func (s *Set) overlapping(earlier []*Set) *Set {
	joined := *s
	joined.earlier = earlier
	return &joined
}

func (s *Set) emptiedSince(earlier *Set) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(earlier.rules().paths)), func(path string) bool { return s.rules().paths[path] })
}

// checkEmptied says why an overlap will not end by itself.
func (s *Set) checkEmptied() error {
	for _, revision := range s.earlier {
		if paths := s.emptiedSince(revision); len(paths) > 0 {
			return fmt.Errorf("the policy path %s has lost all its rules, so the earlier rules stay in force; bring them back, or send SIGHUP if that is meant", paths[0])
		}
	}
	return nil
}

// Lingering returns the FILE:LINE, as it was, of each rule that the files have
// dropped or changed, and that is still in force.
func (s *Set) Lingering() []string {
	var locations []string
	for _, revision := range s.earlier {
		for rule, location := range revision.rules().locations {
			if s.rules().locations[rule] == "" {
				locations = append(locations, location)
			}
		}
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

// askAll puts a question to each revision in force, and joins the answers.
func askAll[T any](ctx context.Context, s *Set, input document, of func(*Set) *question[T], join func(newer, earlier T) T) (T, error) {
	answer, err := of(s).ask(ctx, s, input)
	for _, revision := range slices.Backward(s.earlier) {
		if err != nil {
			break
		}
		var other T
		if other, err = of(revision).ask(ctx, revision, input); err == nil {
			answer = join(answer, other)
		}
	}
	return answer, err
}

func either(newer, earlier bool) bool { return newer || earlier }

// stricterDecision has the effects of both. A rule that both have speaks and is charged once.
func stricterDecision(newer, earlier *Decision) *Decision {
	if lookups := union(newer.Lookups, earlier.Lookups, func(a, b Lookup) bool { return a.Name == b.Name }); len(lookups) > 0 {
		return &Decision{Lookups: lookups}
	}
	joined := *newer
	joined.include(earlier)
	joined.Denials = union(newer.Denials, earlier.Denials, func(a, b Denial) bool { return a.Rule == b.Rule })
	joined.Limits = slices.Clone(newer.Limits)
	for _, limit := range earlier.Limits {
		switch i := slices.IndexFunc(newer.Limits, limit.sharesCount); {
		case i < 0:
			joined.Limits = append(joined.Limits, limit)
		case !slices.Contains(newer.Limits, limit) && limit.stricterThan(newer.Limits[i]):
			joined.Limits[i] = limit
		}
	}
	return &joined
}

func (l Limit) sharesCount(other Limit) bool {
	return l.Rule == other.Rule && l.Key == other.Key && l.Per == other.Per
}

func (l Limit) stricterThan(other Limit) bool {
	amount := decimal.RequireFromString // amountOf wrote them
	return amount(string(l.Max)).LessThan(amount(string(other.Max))) || amount(string(l.Cost)).GreaterThan(amount(string(other.Cost)))
}

// stricterAction keeps the earlier mapping, which the lingering rules are written for, with the higher risk.
func stricterAction(newer, earlier Action) Action {
	if earlier.Risk == RiskRead || newer.Risk == RiskDestructive {
		earlier.Risk = newer.Risk
	}
	return earlier
}
