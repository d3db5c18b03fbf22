package policy_test

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

func TestTryingACallShowsNoVariablesValue(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{
		Config: newOffice(t).Config() + consoletest.Auth + `policy: {paths: [policy], settings: {masks: {patterns: ["${CODE_WORD}"]}}}`,
		Env:    []string{`CODE_WORD=swordfish&\d`},
		Files: map[string]string{"policy/own.rego": `package postern.request

deny contains {"rule": "quotes", "message": sprintf("Keep to %v.", [data.settings.masks.patterns])} if input.action.arguments.step == "quote"

deny contains {"rule": "fails", "message": "No."} if {
	input.action.arguments.step == "fail"
	time.parse_duration_ns(data.settings.masks.patterns[0]) > 0
}
`},
	})
	s.WaitLog("upstream is ready")
	console := consoletest.Forms(t, s)
	for step, want := range map[string]string{"quote": "Keep to", "fail": "It could not be decided"} {
		text := console.Open(s.URL+"/console/policy/try").Submit("tool", "refund", "arguments", `{"step": "`+step+`"}`).Text()
		if !strings.Contains(text, want) || strings.Contains(text, "swordfish") {
			t.Errorf("%s: %s", step, text)
		}
	}
}
