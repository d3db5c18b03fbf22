package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/selector"
)

// TerminalPrefix starts the id of whoever decides with a command.
const TerminalPrefix = "cli:"

// Approver is who decides on a hold.
type Approver struct {
	ID     string // a person's, or that of a way in which names nobody, such as the admin password
	Email  string
	Groups []string
	// Owner may approve what could be their own call, unless a rule asks for approvers or a quorum.
	Owner bool
}

// Vote is one approval of a hold.
type Vote struct {
	By    string    `json:"by"`
	Email string    `json:"email,omitempty"`
	At    time.Time `json:"at"`
	Rules []int     `json:"rules"` // the indexes of the hold's rules that it counts for
}

// Name is the address, or else the id.
func (v Vote) Name() string { return cmp.Or(v.Email, v.By) }

// IneligibleError says why someone's approval would not count.
type IneligibleError string

func (e IneligibleError) Error() string { return string(e) }

// is also knows one person's accounts at two providers, by their address.
func (a Approver) is(id, email string) bool {
	return a.ID == id || a.Email != "" && a.Email == email
}

// HasTerms reports whether the rule asks for particular people, or for several.
func (r Rule) HasTerms() bool { return len(r.Approvers) > 0 || r.Quorum > 1 }

// admits takes a terminal or the admin password only by name, since nothing says which person is behind it.
func (r Rule) admits(a Approver) bool {
	named := selector.Caller{ID: a.ID, Email: a.Email, Groups: a.Groups}.Fits(r.Approvers)
	switch {
	case !r.HasTerms():
		return true
	case auth.IsPerson(a.ID):
		return named || len(r.Approvers) == 0
	}
	return named && (r.Quorum <= 1 || strings.HasPrefix(a.ID, TerminalPrefix))
}

// lacks is how many more approvals a rule needs. Those from terminals and
// from the console are counted apart, since one person may have both.
func (h *HeldCall) lacks(rule int) int {
	var people, others int
	for _, vote := range h.Approvals {
		switch {
		case !slices.Contains(vote.Rules, rule):
		case auth.IsPerson(vote.By):
			people++
		default:
			others++
		}
	}
	return max(0, max(h.Rules[rule].Quorum, 1)-max(people, others))
}

// HasTerms reports whether any of its rules has.
func (h *HeldCall) HasTerms() bool { return slices.ContainsFunc(h.Rules, Rule.HasTerms) }

// Needs says in words whose approval is still missing, or is "" if anyone's would do.
func (h *HeldCall) Needs() string {
	var needs []string
	for i, rule := range h.Rules {
		lacks := h.lacks(i)
		if lacks == 0 || !rule.HasTerms() {
			continue
		}
		need := fmt.Sprint(lacks)
		if lacks < rule.Quorum {
			need += " more"
		}
		if need += " approval"; lacks > 1 {
			need += "s"
		}
		needs = append(needs, need+" from "+cmp.Or(strings.Join(rule.Approvers, " or "), "people who sign in through a provider"))
	}
	return strings.Join(slices.Compact(needs), ", and ")
}

// CheckApprover returns an [IneligibleError] if someone's approval would not count.
func (h *HeldCall) CheckApprover(a Approver) error {
	_, err := h.voteOf(a, time.Time{})
	return err
}

func (h *HeldCall) voteOf(a Approver, now time.Time) (Vote, error) {
	vote, helps := Vote{By: a.ID, Email: a.Email, At: now}, !h.HasTerms()
	for i, rule := range h.Rules {
		if rule.admits(a) {
			vote.Rules, helps = append(vote.Rules, i), helps || rule.HasTerms() && h.lacks(i) > 0
		}
	}
	own := a.is(h.Caller, h.Email) || a.is(h.Author, h.AuthorEmail)
	switch {
	case slices.ContainsFunc(h.Approvals, func(v Vote) bool { return a.is(v.By, v.Email) }):
		return vote, IneligibleError("you have approved it already, and it needs " + h.Needs())
	case own && (!a.Owner || h.HasTerms()):
		return vote, IneligibleError("it is your own call, so someone else has to approve it")
	case !helps && !auth.IsPerson(a.ID):
		return vote, IneligibleError(fmt.Sprintf("it needs %s, and %s does not count as that", h.Needs(), a.ID))
	case !helps:
		return vote, IneligibleError("it needs " + h.Needs())
	case !a.Owner && !auth.IsPerson(a.ID) && (auth.IsPerson(h.Caller) || auth.IsPerson(h.Author)):
		return vote, IneligibleError("it is a person's call, so whoever approves it has to sign in")
	}
	return vote, nil
}

// vote adds an approval, and releases the hold if that was the last that it needed.
func (r *record) vote(a Approver, now time.Time) error {
	vote, err := r.voteOf(a, now)
	if err != nil {
		return err
	}
	if r.Approvals = append(r.Approvals, vote); r.Needs() == "" {
		r.approve(a, now)
	}
	return nil
}

// approvedBy names all whose approval released the hold, or is "" if its time did.
func (h *HeldCall) approvedBy() string {
	if h.DecidedBy == "" || len(h.Approvals) == 0 {
		return h.DecidedBy
	}
	ids := make([]string, len(h.Approvals))
	for i, vote := range h.Approvals {
		ids[i] = vote.By
	}
	return strings.Join(ids, " ")
}
