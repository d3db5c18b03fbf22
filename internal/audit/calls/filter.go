package calls

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/wire"
)

// MaxText bounds each text of a [Filter], in bytes.
const MaxText = 500

// Failed selects the calls that were allowed, and then ended in an error or without an answer.
const Failed = "failed"

// Outcomes are the values of [Filter.Outcome].
var Outcomes = []string{audit.OutcomeOK, audit.OutcomeDenied, audit.OutcomeHeld, Failed, audit.OutcomeError, audit.OutcomeUnknown, audit.OutcomeDuplicate}

// Filter selects calls. An empty field selects any. A text must fit whole, and * in it stands for anything.
type Filter struct {
	// Caller is an id, an email address, or the NAME of token:NAME and the like.
	Caller string
	// Tool is a tool, an action or a method. Like an address, it fits in any letter case.
	Tool                   string
	Upstream, Rule, CallID string
	Outcome                string
	Span
}

// Check says what is wrong with the filter.
func (f Filter) Check() error {
	switch {
	case max(len(f.Caller), len(f.Tool), len(f.Upstream), len(f.Rule), len(f.CallID)) > MaxText:
		return fmt.Errorf("a filter can have %d characters at most", MaxText)
	case f.Outcome != "" && !slices.Contains(Outcomes, f.Outcome):
		return fmt.Errorf("the outcome must be one of %s", strings.Join(Outcomes, ", "))
	case strings.HasPrefix(f.Caller, "group:"):
		return errors.New("the caller must be an id, such as token:ci, or an email address; the groups of each call are in an export")
	}
	return nil
}

func (f Filter) query() audit.Query {
	q := audit.Query{Since: f.Since, Before: f.Before, Whole: true, Hint: audit.Hint{All: []string{`"event":"call"`}, Or: aboutAHold}}
	texts := []string{f.Rule, f.Upstream, strings.ToLower(f.CallID)}
	if !f.byEmail() {
		texts = append(texts, f.Caller)
	}
	for _, text := range texts {
		if longest := slices.MaxFunc(strings.Split(text, "*"), func(a, b string) int { return cmp.Compare(len(a), len(b)) }); longest != "" {
			q.Hint.All = append(q.Hint.All, audit.Spelling(longest))
		}
	}
	if f.Outcome != "" && f.Outcome != Failed {
		q.Hint.All = append(q.Hint.All, `"outcome":"`+f.Outcome+`"`)
	}
	slices.Reverse(q.Hint.All) // the rarest first
	return q
}

var callerKind = regexp.MustCompile(`^(?:token|client|oidc|source):`)

func (f Filter) byEmail() bool {
	return strings.HasPrefix(f.Caller, "email:") || strings.Contains(f.Caller, "@") && !callerKind.MatchString(f.Caller)
}

// selector is a filter that is ready to be put to many lines.
type selector struct {
	Filter
	caller, tool, upstream, rule, callID pattern
	email, bareName                      bool
}

func (f Filter) selector() *selector {
	return &selector{
		Filter: f, email: f.byEmail(), bareName: !strings.Contains(f.Caller, ":"),
		caller: patternOf(strings.TrimPrefix(f.Caller, "email:"), f.byEmail()), tool: patternOf(f.Tool, true),
		upstream: patternOf(f.Upstream, false), rule: patternOf(f.Rule, false), callID: patternOf(f.CallID, true),
	}
}

// fits looks at all but the outcome, which for a held call is not in its line.
func (s *selector) fits(l *line) bool {
	return s.fitsCaller(l) && s.upstream(l.upstream) && s.callID(l.callID) &&
		(s.tool(l.tool) || s.tool(l.action) || s.tool(l.method)) &&
		(s.Rule == "" || slices.ContainsFunc(wire.Texts(l.rules), func(rule string) bool { return s.rule([]byte(rule)) }))
}

func (s *selector) fitsCaller(l *line) bool {
	if s.email {
		return len(l.email) > 0 && s.caller(l.email)
	}
	_, name, hasKind := bytes.Cut(l.caller, []byte(":"))
	return s.caller(l.caller) || s.bareName && hasKind && s.caller(name)
}

func (s *selector) fitsOutcome(recorded, counted string) bool {
	return s.Outcome == "" || s.Outcome == recorded || s.Outcome == counted || s.Outcome == Failed && IsFailure(recorded)
}

// IsFailure reports whether [Failed] selects an outcome.
func IsFailure(outcome string) bool {
	return outcome == audit.OutcomeError || outcome == audit.OutcomeUnknown
}

type pattern func(text []byte) bool

func patternOf(wanted string, anyCase bool) pattern {
	whole := []byte(wanted)
	switch {
	case wanted == "":
		return func([]byte) bool { return true }
	case strings.Contains(wanted, "*"):
		flags := "(?s)"
		if anyCase {
			flags = "(?is)"
		}
		quoted := regexp.QuoteMeta(strings.ToValidUTF8(wanted, "\ufffd"))
		return regexp.MustCompile(flags + "^" + strings.ReplaceAll(quoted, `\*`, ".*") + "$").Match
	case anyCase:
		return func(text []byte) bool { return bytes.EqualFold(text, whole) }
	}
	return func(text []byte) bool { return bytes.Equal(text, whole) }
}
