package policy

import "testing"

func TestAnOrderingOfDifferentTypesRefusesTheCall(t *testing.T) {
	t.Parallel()
	set := load(t, inRequest(`_n := input.action.arguments.n
		`+denyIf+`{ input.tool.name == "gt"; _n > 100 }
		`+denyIf+`{ input.tool.name == "not"; not _n <= 100 }
		`+denyIf+`{ input.tool.name == "value"; true in [100 < _n, 101 <= _n, _n >= 101] }
		`+denyIf+`{ input.tool.name == "max"; max([_n, 100]) != 100 }
		`+denyIf+`{ input.tool.name == "min"; min({_n, 101}) == 101 }
		`+denyIf+`{ input.tool.name == "text"; _n > "2026-01-01" }`), "")
	for _, tool := range []string{"gt", "not", "value", "max", "min"} {
		if deniedBy(decide(t, set, call(tool, `{"n": 250}`))) != "r" || deniedBy(decide(t, set, call(tool, `{"n": 2.5}`))) != "" {
			t.Errorf("%s: numbers are ordered wrongly", tool)
		}
		for _, other := range []string{`"5"`, `null`, `true`, `[1]`} {
			_, err := set.Request(t.Context(), call(tool, `{"n": `+other+`}`))
			wantError(t, err, "own.rego:", "cannot be ordered")
		}
	}
	if deniedBy(decide(t, set, call("text", `{"n": "2026-02-01"}`))) != "r" {
		t.Error("strings are ordered wrongly")
	}
	_, err := set.Request(t.Context(), call("text", `{"n": 250}`))
	wantError(t, err, "the types number and string cannot be ordered")
}
