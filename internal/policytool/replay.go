package policytool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/policy"
)

// Replay decides recorded calls again, one line of the audit log at a time.
type Replay struct {
	// Since leaves earlier calls out of the report. They still fill the limits.
	Since  time.Time
	Report Report

	changed       *policy.Set
	kept          map[string]bool // the digests of its rules
	live, shipped baseline
	profiles      map[string]string
	usage         usage
	lines         int
}

// baseline is a policy that is taken to have made a record. A rule that it
// shares with the changed one need not be decided again where the record lacks its input.
type baseline struct {
	set     *policy.Set
	digests map[string]bool
}

func newBaseline(ctx context.Context, set *policy.Set) baseline {
	b := baseline{set, map[string]bool{}}
	for _, finding := range set.Explain(ctx, &policy.RequestInput{Method: callTool}) {
		b.digests[finding.Digest] = true
	}
	return b
}

// NewReplay compares the log with a changed policy, which may be the live one.
// Profiles are by upstream name.
func NewReplay(ctx context.Context, live, changed *policy.Set, profiles map[string]string) (*Replay, error) {
	shipped, err := policy.Load(policy.Options{})
	if err != nil {
		return nil, err
	}
	return &Replay{
		Report:  Report{Revision: changed.Revision(), Counts: map[Verdict]int{Unchanged: 0, Refused: 0, Allowed: 0, Held: 0, Inconclusive: 0}, Changes: []Change{}},
		changed: changed, kept: newBaseline(ctx, changed).digests, profiles: profiles,
		live: newBaseline(ctx, live), shipped: newBaseline(ctx, shipped.Current()),
	}, nil
}

const maxLineBytes = 2 << 20 // the log's own are at most half of this

// Read replays an audit folder, or one file.
func (r *Replay) Read(ctx context.Context, path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return audit.Tail(ctx, path, math.MaxInt, false, func(line []byte) error { return r.add(ctx, line) })
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; name the server's --config or --data-dir, or a copy of its audit log with --log", err)
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		if err := r.add(ctx, lines.Bytes()); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w; is it an audit log?", path, r.lines+1, err)
	}
	return nil
}

func (r *Replay) add(ctx context.Context, line []byte) error {
	r.lines++
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return nil
	}
	var call record
	if err := jsonv2.Unmarshal(line, &call); err != nil || call.Event == "" {
		var header struct {
			Event string `json:"event"`
		}
		// Other events may use the same names for other things.
		if jsonv2.Unmarshal(line, &header) != nil || header.Event == "" || header.Event == "call" {
			r.Report.add(Change{Verdict: Inconclusive, Lacks: "a readable record", Example: fmt.Sprint("line ", r.lines)})
		}
		return ctx.Err()
	}
	if call.Event == "marks_cleared" {
		for _, name := range call.Marks {
			delete(r.usage.marks[call.Caller], name)
		}
	}
	if call.Event != "call" {
		return ctx.Err()
	}
	var change Change
	j := judgement{call: &call, gaps: gaps{record: &call}}
	if call.verdict() != "" {
		change = r.decide(ctx, &j)
	}
	switch {
	case call.Time.Before(r.Since):
	case call.verdict() == "":
		r.Report.Skipped++
	default:
		change.Upstream, change.Tool, change.Caller, change.Example = call.Upstream, cmp.Or(call.Tool, call.Method), call.Caller, call.CallID
		r.Report.add(change)
		for _, rule := range j.recorded {
			r.Report.addRecorded(change, rule)
		}
	}
	return cmp.Or(ctx.Err(), r.usage.err)
}

// baselineOf picks the live policy, unless that is the one in question and came after the record.
func (r *Replay) baselineOf(call *record) baseline {
	if live := r.live.set.Revision(); live == r.changed.Revision() && live != call.Policy {
		return r.shipped
	}
	return r.live
}

func (r *Replay) decide(ctx context.Context, j *judgement) Change {
	call := j.call
	at, before := call.began(), r.baselineOf(call)
	set, in := r.changed.At(at), call.input(cmp.Or(r.profiles[call.Upstream], "mcp"))
	in.Caller.Marks = r.usage.marksOf(call.Caller, call.Marks, at)
	j.shared = before.digests

	action, err := set.Action(ctx, in)
	switch {
	case err != nil && j.gaps.damaged():
		return Change{Verdict: Inconclusive, Rule: "the profile", Lacks: "action.arguments"}
	case err != nil:
		j.refuse(rulePolicyError)
		return j.change()
	}
	if in.Method == callTool && (call.Risk == "" || before.set != r.changed) {
		j.gaps.riskUnknown = ignoresAnnotations(ctx, before.set, in, call.Risk) && !ignoresAnnotations(ctx, set, in, action.Risk)
	}
	j.gaps.arguments, in.Action = action.Arguments, action
	if call.Risk != "" && (j.gaps.riskUnknown || action.Risk != call.Risk || action.Name != call.Action) {
		j.shared = nil // the same rules are being asked about something else
	}

	for _, finding := range set.Explain(ctx, in) {
		j.weigh(&finding)
	}
	j.settle(&r.usage, at)
	if j.ifLetOut.Verdict != "" {
		j.explained = r.ruleChanged(ctx, before.set.At(at), in, call)
	}
	return j.change()
}

// ruleChanged reports whether a call may have been stopped by a rule that the changed policy lacks.
func (r *Replay) ruleChanged(ctx context.Context, before *policy.Set, in *policy.RequestInput, call *record) bool {
	return before.Revision() != call.Policy || slices.ContainsFunc(before.Explain(ctx, in), func(f policy.Finding) bool {
		return !r.kept[f.Digest] && (f.Name == "" || slices.Contains(call.Rules, f.Name))
	})
}

// ignoresAnnotations reports whether a policy gives a tool some risk whatever the
// tool declares. The record then says nothing of its annotations, as it does without a risk.
func ignoresAnnotations(ctx context.Context, set *policy.Set, in *policy.RequestInput, risk string) bool {
	contrary := *in
	if contrary.Tool.Annotations = nil; risk == policy.RiskDestructive {
		contrary.Tool.Annotations = annotationsFor(policy.RiskRead)
	}
	action, err := set.Action(ctx, &contrary)
	return risk == "" || (err == nil && action.Risk == risk)
}
