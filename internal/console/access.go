package console

import (
	"slices"
	"strconv"
	"strings"

	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/policy"
)

const (
	accessPath = home + "/access"
	// verdictsPerPage bounds the work for one page, and callersPerPage its length.
	verdictsPerPage = 3000
	callersPerPage  = 200
	namesOffered    = 500
)

var (
	accessView     = mustView("access.html", "verdict.html")
	accessVerdicts = []string{policy.AccessAllowed, policy.AccessDepends, policy.AccessHeld, policy.AccessRefused}
)

func (c *Console) addAccess() {
	c.addSection(section{Title: "Access", Path: accessPath, Icon: "M8 11a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM11 12l9-9M16 7l3 3M18.5 4.5l2 2"})
	c.handle("GET "+accessPath, (*visit).access)
}

// offered is the names that a form's fields suggest.
type offered struct{ Callers, Tools, Upstreams []string }

func (v *visit) offer(callers []policytool.Caller, tools []policy.ListInput) offered {
	o := offered{Upstreams: v.cfg.Upstreams.Names()}
	for _, caller := range slices.Backward(callers[max(0, len(callers)-namesOffered):]) {
		o.Callers = append(o.Callers, caller.Name())
	}
	for _, tool := range tools[:min(len(tools), namesOffered)] {
		o.Tools = append(o.Tools, tool.Tool.Name)
	}
	return o
}

// callerTotals counts one caller's tools, in the order of accessVerdicts.
type callerTotals struct {
	policytool.Caller
	Counts []int
}

type accessPage struct {
	Caller, Upstream, Tool, Verdict string
	Offered                         offered
	Verdicts                        []string
	Unseen, NoTools                 bool

	Totals []callerTotals      // unless a caller or a tool was asked about
	Rows   []policytool.Access // if one was
	Next   string
}

func (v *visit) access() error {
	set := v.Policy.Current()
	tools, err := policytool.Tools(v.ctx, v.cfg, v.Store, set)
	if err != nil {
		return err
	}
	known, err := policytool.Callers(v.ctx, v.cfg, v.Store)
	if err != nil {
		return err
	}
	callers := policytool.WithGroups(known)
	p := accessPage{
		Caller: v.query("caller"), Upstream: v.query("upstream"), Tool: v.query("tool"), Verdict: v.query("verdict"),
		Offered: v.offer(callers, tools), Verdicts: accessVerdicts, NoTools: len(tools) == 0,
	}
	if p.Caller != "" {
		var seen bool
		callers, seen = policytool.FindCallers(known, p.Caller)
		p.Unseen = !seen
	}
	if tools = policytool.Named(v.cfg, tools, p.Upstream, p.Tool); len(tools) == 0 {
		return v.show(accessView, p)
	}
	from, _ := strconv.Atoi(v.query("from")) // anything else is the first page
	from = min(max(from, 0), len(callers))
	until := min(len(callers), from+min(callersPerPage, max(1, verdictsPerPage/len(tools))))
	if until < len(callers) {
		p.Next = link(accessPath, "caller", p.Caller, "upstream", p.Upstream, "tool", p.Tool, "verdict", p.Verdict, "from", strconv.Itoa(until))
	}
	for _, caller := range callers[from:until] {
		totals := callerTotals{caller, make([]int, len(accessVerdicts))}
		for _, row := range policytool.AccessOf(v.ctx, set, caller, tools) {
			totals.Counts[slices.Index(accessVerdicts, row.Verdict)]++
			if p.Caller+p.Tool+p.Verdict != "" && strings.HasPrefix(row.Verdict, p.Verdict) {
				p.Rows = append(p.Rows, row)
			}
		}
		if p.Caller+p.Tool+p.Verdict == "" {
			p.Totals = append(p.Totals, totals)
		}
	}
	return v.show(accessView, p)
}
