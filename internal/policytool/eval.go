package policytool

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/policy"
)

// Evaluation is the decision on one call, with the rules behind it.
type Evaluation struct {
	Verdict  Verdict  `json:"verdict"`
	Reason   string   `json:"reason,omitempty"`
	Upstream string   `json:"upstream"`
	Caller   string   `json:"caller"`
	Action   string   `json:"action"`
	Risk     string   `json:"risk"`
	Revision string   `json:"revision"`
	Fired    []Firing `json:"fired"`
}

// Firing is one entry that a rule added.
type Firing struct {
	Effect string `json:"effect"`
	Place  string `json:"place"` // FILE:LINE
	Rule   string `json:"rule,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Evaluate decides a call as the server would, except that limits count as empty.
func Evaluate(ctx context.Context, set *policy.Set, call *Sample) (*Evaluation, error) {
	in, at, err := call.complete()
	if err != nil {
		return nil, err
	}
	set = set.At(at)
	if in.Action.Secrets, err = mask.NewCompiler(nil).Outgoing(ctx, set, in.Action.Arguments); err != nil {
		return nil, policyFailure(err)
	}
	if in.Action, err = set.Action(ctx, in); err != nil {
		return nil, policyFailure(err)
	}
	e := &Evaluation{
		Verdict: Allowed, Upstream: in.Upstream.Name, Caller: in.Caller.ID,
		Action: in.Action.Name, Risk: in.Action.Risk, Revision: set.Revision(), Fired: []Firing{},
	}
	findings := set.Explain(ctx, in)
	for _, f := range findings {
		if f.Effect == "hide" && (f.Err != nil || len(f.Places) > 0) {
			e.Verdict, e.Reason, e.Fired = Refused, "The tool is hidden from this caller.", firingsOf(f)
			return e, policyFailure(f.Err)
		}
	}
	decision, err := set.Request(ctx, in)
	if err != nil {
		return nil, policyFailure(err)
	}
	e.conclude(decision, at)
	for _, f := range findings {
		if e.Verdict != Inconclusive || f.Effect == "lookup" {
			e.Fired = append(e.Fired, firingsOf(f)...)
		}
	}
	slices.SortStableFunc(e.Fired, func(a, b Firing) int {
		return slices.Index(effectOrder, a.Effect) - slices.Index(effectOrder, b.Effect)
	})
	return e, nil
}

var effectOrder = []string{"allow", "deny", "hold", "record", "limit", "lookup", "mark", "filter", "mask"}

func policyFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the policy fails, so the server would refuse this call: %w", err)
}

func (e *Evaluation) conclude(decision *policy.Decision, at time.Time) {
	switch {
	case len(decision.Lookups) > 0:
		e.Verdict = Inconclusive
		e.Reason = fmt.Sprintf("The policy waits for a look-up. Give its result with --fact '%s=JSON'.", decision.Lookups[0].Name)
	case len(decision.Denials) > 0:
		e.Verdict, e.Reason = Refused, decision.Denials[0].Message
	case len(decision.Holds) > 0:
		e.Verdict, e.Reason = Held, decision.Holds[0].Message
	default:
		if full := new(usage).reserve(decision.Limits, at); full != nil {
			e.Verdict, e.Reason = Refused, fmt.Sprintf("This call alone is over the limit %s.", full.Rule)
			if full.Hold {
				e.Verdict = Held
			}
		}
	}
}

func firingsOf(f policy.Finding) (firings []Firing) {
	add := func(rule, format string, args ...any) {
		firings = append(firings, Firing{f.Effect, strings.Join(f.Places, ", "), rule, fmt.Sprintf(format, args...)})
	}
	if f.Effect == "allow" || f.Effect == "hide" {
		for _, place := range f.Places {
			firings = append(firings, Firing{Effect: f.Effect, Place: place})
		}
	}
	for _, denial := range f.Decision.Denials {
		add(denial.Rule, "%s", denial.Message)
	}
	for _, hold := range f.Decision.Holds {
		add(hold.Rule, "%s%s%s", hold.Message, when(hold.ReleaseAfter > 0, " Released after "+short(hold.ReleaseAfter)+"."), when(hold.Draft, " A draft."))
	}
	for _, record := range f.Decision.Records {
		add(record.Rule, "%s", record.Message)
	}
	for _, limit := range f.Decision.Limits {
		add(limit.Rule, "%s of %s%s for %q%s", limit.Cost, limit.Max, when(limit.Per > 0, " per "+short(limit.Per)), limit.Key, when(limit.Hold, ", then held"))
	}
	for _, lookup := range f.Decision.Lookups {
		add(lookup.Name, "%s %s", lookup.Tool, lookup.Arguments)
	}
	for _, mark := range f.Decision.Marks {
		add(mark.Name, "for %s", short(mark.For))
	}
	for _, filter := range f.Decision.Filters {
		keep := make([][]byte, len(filter.Keep))
		for i, value := range filter.Keep {
			keep[i] = value
		}
		add("", "%s keeps %s in [%s]", strings.Join(filter.Path, "."), filter.Field, bytes.Join(keep, []byte(", ")))
	}
	for _, mask := range f.Decision.Masks {
		add("", "%s", cmp.Or(when(mask.Pattern != "", "pattern "+mask.Pattern), when(mask.Key != "", "key "+mask.Key),
			when(mask.Named != "", "values under secrets' names"), "path "+strings.Join(mask.Path, ".")))
	}
	return firings
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// short writes 24h in place of 24h0m0s.
func short(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

// manyMasks is how many masks of one rule are only counted, as the default ones would fill the screen.
const manyMasks = 6

// Write prints the verdict and the rules that fired.
func (e *Evaluation) Write(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, safetext.Text(strings.ToUpper(string(e.Verdict))+when(e.Reason != "", ": "+e.Reason)))
	fmt.Fprintf(w, "%s\n\n", safetext.Text(fmt.Sprintf("%s calls %s (%s)%s", e.Caller, e.Action, e.Risk, when(e.Upstream != "", " on "+e.Upstream))))
	for i := 0; i < len(e.Fired); i++ {
		f, same := e.Fired[i], 1
		for f.Effect == "mask" && i+same < len(e.Fired) && e.Fired[i+same].Place == f.Place {
			same++
		}
		if same >= manyMasks {
			f.Detail, i = fmt.Sprintf("%d masks; --json lists them", same), i+same-1
		}
		fmt.Fprintf(w, "%s\t%s%s\n", f.Effect, safetext.Text(Nearby(f.Place)), when(f.Rule+f.Detail != "", "\t"+safetext.Text(when(f.Rule != "", f.Rule+": ")+f.Detail)))
	}
	return w.Flush()
}
