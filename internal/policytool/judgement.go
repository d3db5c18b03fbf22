package policytool

import (
	"cmp"
	"slices"
	"time"

	"github.com/postern-mcp/postern/policy"
)

// judgement gathers what the rules say of one recorded call.
type judgement struct {
	call   *record
	gaps   gaps
	shared map[string]bool

	allowed         bool
	refusal, hold   string // the first rule of each
	heldAsRecorded  bool
	explained       bool     // the recorded refusal came from a rule that has changed, or may have
	recorded        []string // the rules that only record it
	limits          []policy.Limit
	marks           []policy.Mark
	doubt, ifLetOut Change // a rule that cannot be decided; one that the call never got as far as
	markDoubt       Change // it matters only if the call goes ahead
}

func (j *judgement) refuse(rule string) { j.refusal = cmp.Or(j.refusal, rule) }

func (j *judgement) holdBy(rule string) {
	j.hold = cmp.Or(j.hold, rule)
	j.heldAsRecorded = j.heldAsRecorded || j.stoppedBy(rule)
}

func (j *judgement) stoppedBy(rule string) bool {
	return j.call.verdict() != Allowed && slices.Contains(j.call.Rules, rule)
}

func (j *judgement) weigh(f *policy.Finding) {
	if lacks := j.gaps.first(f.Reads); lacks != "" && !j.confirms(f) {
		j.weighUnknown(f, lacks)
		return
	}
	switch fired := len(f.Places) > 0; {
	case f.Err != nil:
		j.refuse(rulePolicyError)
	case f.Effect == "hide" && fired:
		j.refuse(ruleHidden)
	case f.Effect == "allow":
		j.allowed = fired
	}
	for _, denial := range f.Decision.Denials {
		j.refuse(denial.Rule)
	}
	for _, hold := range f.Decision.Holds {
		j.holdBy(hold.Rule)
	}
	for _, noted := range f.Decision.Records {
		j.recorded = append(j.recorded, noted.Rule)
	}
	j.marks = append(j.marks, f.Decision.Marks...)
	for _, limit := range f.Decision.Limits {
		if !j.shared[f.Digest] {
			j.limits = append(j.limits, limit)
		} else if j.stoppedBy(limit.Rule) { // the record knows better than a simulation
			j.over(limit)
		}
	}
}

// confirms reports whether a rule fires on what is left of a call that went ahead, and was recorded when the call was whole.
func (j *judgement) confirms(f *policy.Finding) bool {
	return len(f.Places) > 0 && f.Effect != "limit" && j.call.verdict() == Allowed && j.call.ApprovalID == "" && slices.Contains(j.call.Rules, f.Name)
}

func (j *judgement) weighUnknown(f *policy.Finding, lacks string) {
	j.allowed = j.allowed || f.Effect == "allow"
	doubt := Change{Verdict: Inconclusive, Rule: cmp.Or(f.Name, f.Effect), Lacks: lacks}
	switch {
	case f.Effect == "mask" || f.Effect == "filter" || f.Effect == "record":
	case !j.shared[f.Digest] && f.Effect == "mark":
		j.markDoubt = cmp.Or(j.markDoubt, doubt)
	case !j.shared[f.Digest]:
		j.doubt = cmp.Or(j.doubt, doubt)
	case j.call.verdict() != Allowed:
		j.carryOver(f, doubt)
	}
}

// carryOver takes an unchanged rule to have said what the record shows.
func (j *judgement) carryOver(f *policy.Finding, doubt Change) {
	name := cmp.Or(map[string]string{"hide": ruleHidden, "allow": ruleNotAllowed}[f.Effect], f.Name)
	switch {
	case f.Effect == "mark" || f.Effect == "lookup":
	case j.stoppedBy(name) && (f.Effect == "hold" || j.call.verdict() == Held):
		j.holdBy(name)
	case j.stoppedBy(name):
		j.refuse(name)
	case name == "" || f.Effect == "hold" || j.stoppedBy(ruleHidden) || j.stoppedBy(rulePolicyError):
		j.ifLetOut = cmp.Or(j.ifLetOut, doubt)
	}
}

func (j *judgement) over(limit policy.Limit) {
	if limit.Hold {
		j.holdBy(limit.Rule)
	} else {
		j.refuse(limit.Rule)
	}
}

// settle charges the limits and sets the marks of a call that would go ahead.
func (j *judgement) settle(u *usage, at time.Time) {
	if !j.allowed {
		j.refuse(ruleNotAllowed)
	}
	if j.approved() {
		j.hold = ""
	}
	if j.refusal != "" || j.hold != "" {
		j.recorded = nil
		return
	}
	if full := u.reserve(j.limits, at); full != nil && (!full.Hold || !j.approved()) {
		j.over(*full)
		return
	}
	j.doubt = cmp.Or(j.doubt, j.markDoubt)
	u.mark(j.call.Caller, j.marks, at)
}

// approved reports whether this is the run of a call that an earlier record shows as held.
func (j *judgement) approved() bool { return j.call.ApprovalID != "" && j.call.verdict() == Allowed }

func (j *judgement) change() Change {
	switch was := j.call.verdict(); {
	case j.refusal != "" && was == Refused:
	case j.refusal != "":
		return Change{Verdict: Refused, Rule: j.refusal}
	case j.doubt.Verdict != "":
		return j.doubt
	case j.heldAsRecorded, j.hold != "" && was == Held, j.hold == "" && was == Allowed:
	case j.ifLetOut.Verdict != "" && !j.explained:
	case j.ifLetOut.Verdict != "":
		return j.ifLetOut
	case j.hold != "":
		return Change{Verdict: Held, Rule: j.hold}
	default:
		return Change{Verdict: Allowed, Rule: cmp.Or(append(j.call.Rules, "")...)}
	}
	return Change{Verdict: Unchanged}
}
