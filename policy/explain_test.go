package policy

import (
	"path/filepath"
	"slices"
	"testing"
)

func findingNamed(t *testing.T, set *Set, in *RequestInput, name string) Finding {
	findings := set.Explain(t.Context(), in)
	return findings[slices.IndexFunc(findings, func(f Finding) bool { return f.Name == name || f.Effect == name })]
}

func TestExplainNamesPlacesAndReads(t *testing.T) {
	t.Parallel()
	set := load(t, inRequest(`allow if input.tool.name == "refund"
		allow if input.tool.name == "other"
		`+denyIf+`{ input.tool.name == "refund"; to_number(input.action.arguments.euros) > 5 }`), "")
	for range 2 { // the second time from the cache
		allow := findingNamed(t, set, call("refund", `{}`), "allow")
		wantEqual(t, []string{filepath.Base(allow.Places[0]), allow.Places[1]}, []string{"own.rego:2", "shipped:request/allow.rego:4"})

		fired := findingNamed(t, set, call("refund", `{"euros": 6}`), "r")
		wantEqual(t, []any{filepath.Base(fired.Places[0]), deniedBy(fired.Decision)}, []any{"own.rego:4", "r"})
		wantEqual(t, fired.Reads, []string{"tool.name", "action.arguments.euros"})

		quiet := findingNamed(t, set, call("search", ""), "r")
		wantEqual(t, []any{len(quiet.Places), quiet.Reads}, []any{0, []string{"tool.name"}})

		failed := findingNamed(t, set, call("refund", `{"euros": "x"}`), "r")
		wantError(t, failed.Err, "own.rego:4")
		wantEqual(t, failed.Reads, fired.Reads)
	}
}

func TestDigestFollowsWhatARuleUses(t *testing.T) {
	t.Parallel()
	digest := func(padding, helper, settings string) string {
		own := inRequest(padding + "\n" + denyIf + "_barred\n_barred if " + helper)
		return findingNamed(t, load(t, own, settings), call("t", ""), "r").Digest
	}
	const helper = "{ some name in data.settings.barred; name == input.tool.name }"
	first := digest("", helper, `{"barred": ["a"]}`)
	wantEqual(t, digest("\nallow if { some x in [1]; x == 1 }", helper, `{"barred": ["a"], "sampling": true}`), first)
	if digest("", helper, `{"barred": ["b"]}`) == first || digest("", "data.settings.barred[0]", `{"barred": ["a"]}`) == first {
		t.Error("the digest missed a change")
	}
}
