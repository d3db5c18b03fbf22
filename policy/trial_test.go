package policy

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func withTrial(t *testing.T, live, trial files, settings string) Options {
	options := live.lean(t, settings)
	options.Trial = []string{trial.writeTo(t, t.TempDir())}
	return options
}

func TestTrialReportsDifferencesAndChangesNothing(t *testing.T) {
	t.Parallel()
	const is = ` if input.tool.name == `
	engine, err := Load(withTrial(t, files{
		"old.rego":  "package postern.request\n" + `deny contains {"rule": "old", "message": ""}` + is + `"freed"`,
		"kept.rego": "package postern.request\n" + `deny contains {"rule": "kept", "message": ""}` + is + `"barred"`,
	}, files{
		"list.rego": "package postern.list\n" + `hide if input.item.name == data.settings.retired`,
		"old.rego": "package postern.request\n" + `deny contains {"rule": "new", "message": ""}` + is + `"drop"
			hold contains {"rule": "ask", "message": ""}` + is + `"send"
			limit contains {"rule": "euros", "key": "", "max": 5, "cost": input.action.arguments.euros}` + is + `"refund"
			mask contains {"key": "iban"}` + is + `"pay"
			lookup["a"] := {"tool": "get"}` + is + `"move"`,
	}, `{"retired": "legacy"}`))
	must(t, err)
	set := engine.Current()
	for tool, want := range map[string]string{
		"search": "", "barred": "", "drop": "allow deny +deny:new -", "freed": "deny allow + -deny:old", "send": "allow hold +hold:ask -",
		"refund": "allow allow +limit:euros -", "pay": "allow allow +mask -", "move": "allow lookup +lookup:get -", "legacy": "allow hide + -",
	} {
		in, got := call(tool, `{"euros": 1}`), ""
		if d := set.Trial(t.Context(), in, decide(t, set, in)); d != nil {
			got = d.Live + " " + d.Trial + " +" + strings.Join(d.Added, ",") + " -" + strings.Join(d.Removed, ",")
			wantEqual(t, d.Revision, set.OnTrial().Revision())
		}
		wantEqual(t, got, want)
	}

	in := call("refund", `{}`)
	d := set.Trial(t.Context(), in, decide(t, set, in))
	wantEqual(t, d.Trial, "error")
	wantError(t, d.Err, "old.rego:4", "undefined")
	wantEqual(t, set.Trial(t.Context(), call("search", ""), nil).Live, "error")
}

func TestSlowTrialIsStopped(t *testing.T) {
	t.Parallel()
	slow := inRequest(denyIf + `{ n := numbers.range(1, 2000); some a in n; some b in n; some c in n; a + b + c < 0 }`)
	engine, err := Load(withTrial(t, nil, slow, ""))
	must(t, err)
	if d := engine.Current().Trial(t.Context(), call("t", ""), &Decision{}); !errors.Is(d.Err, context.DeadlineExceeded) {
		t.Errorf("got %+v, want a timeout", d)
	}
}

func TestTrialInsideTheLivePathsIsRefused(t *testing.T) {
	t.Parallel()
	dir := files{"trial/a.rego": denying("a")}.writeTo(t, t.TempDir())
	_, err := Load(Options{Paths: []string{dir}, Trial: []string{filepath.Join(dir, "trial")}})
	wantError(t, err, "so it is live")
}

func TestBrokenTrialHoldsUpNoLiveEdit(t *testing.T) {
	t.Parallel()
	options := withTrial(t, nil, files{"a.rego": denying("a")}, "")
	live, trial := options.Paths[0], options.Trial[0]
	w := watchOptions(t, options)

	inRequest("denny := 1").writeTo(t, trial)
	w.until(true, "")
	files{"b.rego": denying("b")}.writeTo(t, live)
	w.until(true, "b")
	wantError(t, w.engine.Reload(options), "denny")

	must(t, os.Remove(filepath.Join(trial, "own.rego")))
	w.until(false, "b")
	wantEqual(t, deniedBy(decide(t, w.engine.Current().OnTrial(), call("t", ""))), "a b")
	must(t, os.Rename(filepath.Join(trial, "a.rego"), filepath.Join(live, "a.rego")))
	w.until(false, "a b")
}
