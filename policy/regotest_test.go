package policy

import (
	"slices"
	"testing"
)

// This is how the tests under rego/ run with all the others.
func TestShippedRego(t *testing.T) {
	t.Parallel()
	report, err := Test(t.Context(), Options{})
	must(t, err)
	if len(report.Tests) == 0 {
		t.Fatal("no Rego tests were found")
	}
	for _, result := range report.Tests {
		if result.Err != nil || result.Skipped {
			t.Errorf("%s: %v\n%s", result.Name, result.Err, result.Output)
		}
	}
}

func TestTeamTestsRunUnderTheServersRules(t *testing.T) {
	t.Parallel()
	own := inRequest(`limit contains {"rule": "r", "key": "k", "max": 5, "cost": input.action.arguments.euros + 0.2}
		` + denyIf + `{
			input.tool.name == "never"
		}`)
	own["own_test.rego"] = `package own_test
		costs := {entry.cost | some entry in data.postern.request.limit}
		test_exact if costs == {0.3} with input.action.arguments.euros as 0.1
		test_fails if {
			print("seen")
			costs == {1} with input.action.arguments.euros as 0.1
			true
		}
		test_undefined if costs == set() with input.action.arguments as {}
		test_sees_the_settings if data.settings.default_allow == false
		test_cases[name] if { some name in ["good", "bad"]; name == "good" }`
	report, err := Test(t.Context(), own.lean(t, `{"default_allow": false}`))
	must(t, err)

	failures := map[string]TestResult{}
	for _, result := range report.Tests {
		if result.Err != nil {
			failures[result.Name] = result
		}
	}
	if len(failures) != 3 { // so neither the rule nor the setting upsets a shipped test
		t.Errorf("the failures are %v", failures)
	}
	wantError(t, failures["own_test.test_fails"].Err, "own_test.rego:6: ", "costs == {1}")
	wantEqual(t, failures["own_test.test_fails"].Output, "seen\n")
	wantError(t, failures["own_test.test_undefined"].Err, "own.rego:2: ", "undefined")
	wantError(t, failures["own_test.test_cases"].Err, "fail: bad")

	coverage := report.Coverage[slices.IndexFunc(report.Coverage, func(c Coverage) bool { return !c.Shipped })]
	wantEqual(t, [][]int{coverage.Reached, coverage.Missed}, [][]int{{2}, {3, 4}})
}

func TestShippedTestsCoverAReplacedFile(t *testing.T) {
	t.Parallel()
	options := files{"request/scopes.rego": "package postern.request"}.lean(t, "")
	options.Replace = append(options.Replace, "request/scopes.rego")
	report, err := Test(t.Context(), options)
	must(t, err)
	if !slices.ContainsFunc(report.Tests, func(r TestResult) bool { return r.Shipped && r.Err != nil }) {
		t.Error("the scope guard is gone, and no shipped test noticed")
	}
}

func TestTestFilesCannotStandInForPolicies(t *testing.T) {
	t.Parallel()
	_, err := Test(t.Context(), files{"a_test.rego": denying("a")}.lean(t, ""))
	wantError(t, err, "a_test.rego:2", "never loads a test file")

	own := inRequest(denyIf + "data.postern.lib.mine.ok")
	own["mine_test.rego"] = "package postern.lib.mine\nok := true"
	_, err = Test(t.Context(), own.lean(t, ""))
	wantError(t, err, "own.rego:2", "mine")
}
