package policy

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// trialTimeout is the most that a trial may delay a call.
const trialTimeout = 250 * time.Millisecond

// Difference is how the policy on trial decides a request otherwise than the live one.
type Difference struct {
	Revision string // of the policy on trial
	// Live and Trial are "allow", "deny", "hold" or "error". Trial may also be
	// "hide", or "lookup" when it needs a look-up that the live policy did not make.
	Live, Trial string
	// Added and Removed name effects, such as "deny:no-sql" and "limit:refunds".
	Added, Removed []string
	Err            error // why Trial is "error"
}

// OnTrial returns the policy as it would be with [Options.Trial] live. Without
// a trial, that is s.
func (s *Set) OnTrial() *Set {
	if s.trial == nil {
		return s
	}
	return s.trial
}

// Trial decides a request again under the policy on trial. Live is the last
// answer of [Set.Request], or nil if that failed. The result is nil when there
// is no trial, or it agrees.
func (s *Set) Trial(ctx context.Context, in *RequestInput, live *Decision) *Difference {
	if s.trial == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), trialTimeout)
	defer cancel()

	d := &Difference{Revision: s.trial.revision, Live: live.verdict(), Trial: "hide"}
	if s.trialHides(ctx, in, &d.Err) {
		return d
	}
	var tried *Decision
	if d.Err == nil {
		tried, d.Err = s.trial.Request(ctx, in)
	}
	d.Trial = tried.verdict()
	switch {
	case d.Trial == "lookup":
		d.Added = missing(tried, &Decision{})
	case tried != nil && live != nil:
		d.Added, d.Removed = missing(tried, live), missing(live, tried)
	}
	if d.Trial == d.Live && len(d.Added)+len(d.Removed) == 0 {
		return nil
	}
	return d
}

// trialHides reports whether only the trial hides the tool that is called. Both
// policies are asked, since a call does not carry the tool's whole definition.
func (s *Set) trialHides(ctx context.Context, in *RequestInput, failure *error) bool {
	if in.Method != "tools/call" {
		return false
	}
	item := in.listed()
	hidden, err := s.trial.Hide(ctx, item)
	if !hidden && err == nil {
		return false
	}
	if also, liveErr := s.Hide(ctx, item); also || liveErr != nil {
		return false
	}
	*failure = err
	return hidden
}

// listed is the tool of a call, as postern.list would see it.
func (in *RequestInput) listed() *ListInput {
	item, _ := json.Marshal(struct { // if this fails, the annotations fail any rule that reads them
		Name        string          `json:"name"`
		Annotations json.RawMessage `json:"annotations,omitempty"`
	}{in.Tool.Name, in.Tool.Annotations})
	return &ListInput{Kind: "tool", Requested: true, Item: item, Action: in.Action, Tool: in.Tool, Upstream: in.Upstream, Caller: in.Caller}
}

func (d *Decision) verdict() string {
	switch {
	case d == nil:
		return "error"
	case len(d.Lookups) > 0:
		return "lookup"
	case len(d.Denials) > 0:
		return "deny"
	case len(d.Holds) > 0:
		return "hold"
	}
	return "allow"
}

// missing names the effects of a that b lacks. It leaves out their values, which may be secret.
func missing(a, b *Decision) []string {
	names := slices.Concat(
		namesMissing(a.Denials, b.Denials, func(x, y Denial) bool { return x.Rule == y.Rule }, func(x Denial) string { return "deny:" + x.Rule }),
		namesMissing(a.Holds, b.Holds, Hold.Equal, func(x Hold) string { return "hold:" + x.Rule }),
		namesMissing(a.Records, b.Records, equal, func(x Record) string { return "record:" + x.Rule }),
		namesMissing(a.Limits, b.Limits, equal, func(x Limit) string { return "limit:" + x.Rule }),
		namesMissing(a.Marks, b.Marks, equal, func(x Mark) string { return "mark:" + x.Name }),
		namesMissing(a.Lookups, b.Lookups, alike, func(x Lookup) string { return "lookup:" + x.Tool }),
		namesMissing(a.Masks, b.Masks, Mask.Equal, func(Mask) string { return "mask" }),
		namesMissing(a.Filters, b.Filters, alike, func(Filter) string { return "filter" }),
	)
	slices.Sort(names)
	return slices.Compact(names)
}

func namesMissing[T any](a, b []T, same func(x, y T) bool, name func(T) string) (names []string) {
	for _, x := range a {
		if !slices.ContainsFunc(b, func(y T) bool { return same(x, y) }) {
			names = append(names, name(x))
		}
	}
	return names
}

func alike[T any](a, b T) bool { return reflect.DeepEqual(a, b) }
