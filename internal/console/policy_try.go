package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/policy"
)

const tryPath = policyPath + "/try"

var tryView = mustView("policy_try.html", "verdict.html")

func (c *Console) addTrying() {
	c.handle("GET "+tryPath, (*visit).try)
	// It changes nothing. It is posted because arguments do not belong in an address.
	c.handleFor(viewer, "POST "+tryPath, (*visit).try)
}

type tryPage struct {
	Caller, Upstream, Tool      string
	Arguments, Marks, Facts, At string
	Offered                     offered
	Result                      *policytool.Evaluation
	Masks                       int
	Trouble                     string
	UnseenCaller, UnseenTool    bool
}

func (v *visit) try() error {
	set := v.Policy.Current()
	tools, err := policytool.Tools(v.ctx, v.cfg, v.Store, set)
	if err != nil {
		return err
	}
	callers, err := policytool.Callers(v.ctx, v.cfg, v.Store)
	if err != nil {
		return err
	}
	p := &tryPage{
		Caller: v.query("caller"), Upstream: v.query("upstream"), Tool: v.query("tool"), Offered: v.offer(policytool.WithGroups(callers), tools),
		Arguments: v.query("arguments"), Marks: v.query("marks"), Facts: v.query("facts"), At: v.query("at"),
	}
	if v.reads() {
		return v.show(tryView, p)
	}
	call, err := v.sampleOf(p, callers, tools)
	if err == nil {
		p.Result, err = policytool.Evaluate(v.ctx, set, call)
	}
	if err != nil {
		p.Result, p.Trouble = nil, policytool.Nearby(err.Error())
		return v.show(tryView, p)
	}
	if p.Result.Verdict == policytool.Inconclusive {
		p.Result.Reason = "The policy waits for a look-up. Give its result under More."
	}
	p.Result.Reason = v.cfg.WithoutVariables(p.Result.Reason)
	all := len(p.Result.Fired)
	p.Result.Fired = slices.DeleteFunc(p.Result.Fired, func(f policytool.Firing) bool { return f.Effect == "mask" && strings.HasPrefix(f.Place, "shipped:") })
	p.Masks = all - len(p.Result.Fired)
	for i, f := range p.Result.Fired {
		p.Result.Fired[i].Place, p.Result.Fired[i].Detail = policytool.Nearby(f.Place), v.cfg.WithoutVariables(f.Detail)
	}
	return v.show(tryView, p)
}

// sampleOf describes the call of a form, with what the store knows of its caller and its tool.
func (v *visit) sampleOf(p *tryPage, callers []policytool.Caller, tools []policy.ListInput) (*policytool.Sample, error) {
	found, seen := policytool.FindCallers(callers, cmp.Or(p.Caller, "password"))
	call := &policytool.Sample{}
	call.Caller, p.UnseenCaller = found[0].Caller, !seen
	call.Caller.Marks = strings.Fields(strings.ReplaceAll(p.Marks, ",", " "))
	call.Action.Arguments = json.RawMessage(cmp.Or(p.Arguments, "{}"))

	entry, known := v.cfg.Upstreams[p.Upstream]
	switch tools = policytool.Named(v.cfg, tools, p.Upstream, p.Tool); {
	case p.Tool == "":
		return nil, errors.New("name the tool")
	case len(tools) == 1:
		call.Tool, call.Upstream = tools[0].Tool, tools[0].Upstream
	case len(tools) == 0 && known:
		call.Tool.Name, call.Upstream, p.UnseenTool = p.Tool, policy.Upstream{Name: p.Upstream, Profile: entry.Profile}, true
	case len(tools) == 0:
		return nil, errors.New("no upstream has listed that tool; check its name, or choose the upstream to try it all the same")
	default:
		return nil, errors.New("several upstreams have that tool; choose one")
	}
	if p.Facts != "" && json.Unmarshal([]byte(p.Facts), &call.Facts) != nil {
		return nil, fmt.Errorf("the look-ups' results must be a JSON object by name, such as %s", `{"order": {"structuredContent": {"owner": "ana"}}}`)
	}
	if p.At != "" {
		at, err := time.ParseInLocation("2006-01-02T15:04", p.At, v.cfg.Location)
		if err != nil {
			return nil, errors.New("write the time as in 2026-01-05T09:00")
		}
		call.Time.Unix = at.Unix()
	}
	return call, nil
}
