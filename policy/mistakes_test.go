package policy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

const denyIf = `deny contains {"rule": "r", "message": "m"} if `

func TestMistakesInRulesFailTheLoad(t *testing.T) {
	for rules, want := range map[string]string{
		`deny contains if {`:                           "unexpected",
		`denny contains {"rule": "r", "message": "m"}`: `did you mean "deny"`,
		`helper := 1`:                                  "starts with _",
		`hide if true`:                                 `no rule "hide"`,
		`hold contains {"rule":"r","message":"m","release_after":30}`: "such as",
		`hold contains {"rule": "r", "message": "m", "drat": true}`:   `did you mean "draft"`,
		`deny if true`:                                               "write it as: deny contains",
		`deny["r"] := "m"`:                                           "write it as: deny contains",
		`allow contains true`:                                        "write it as: allow if",
		`allow := "yes"`:                                             "true or false",
		`lookup contains {"tool": "t"}`:                              "write it as: lookup[",
		`lookup["a"] := {"tool": "t", "args": {}}`:                   `unknown key "args"`,
		`deny contains "no"`:                                         "must be an object",
		`deny contains $"no {input.method}"`:                         "must be an object",
		`deny contains {"rule": "r", "mesage": input.method}`:        `did you mean "message"`,
		`deny contains {"message": input.method}`:                    `"rule" is missing`,
		`limit contains {"rule": "r", "key": "k", "max": "5"}`:       `"max" must be a number`,
		`limit contains {"rule": "r", "key": "k", "max": -1}`:        "must not be negative",
		`limit contains {"rule": "r", "key": "k", "max": 1e999}`:     "out of range",
		`limit contains {"rule":"r","key":"k","max":1,"per":"day"}`:  "such as",
		`limit contains {"rule":"r","key":"k","max":1,"over":"ask"}`: `"deny" or "hold"`,
		`mask contains {"pattern": "("}`:                             "missing closing )",
		`mask contains {"pattern": "a", "key": "b"}`:                 "exactly one",
		`mask contains {"path": "a.b"}`:                              "array of one or more strings",
		`mark contains {"name": "n"}`:                                `"for" is missing`,
		`filter contains {"path": ["a"], "field": "f", "keep": "x"}`: "an array or a set",

		denyIf + `input.tool.nmae == "x"`:                                    `did you mean "name"`,
		denyIf + `not input.tool.nmae`:                                       `did you mean "name"`,
		denyIf + `not "x" in input.caller.gruops`:                            `did you mean "groups"`,
		denyIf + `{ who := input.caller; who.emial == "x" }`:                 `did you mean "email"`,
		denyIf + `input.caller.groups == "x"`:                                "match error",
		denyIf + `input.origin == "x"`:                                       "has no input.origin",
		denyIf + `input.result.isError`:                                      "has no input.result",
		denyIf + `data.blocked[input.caller.id]`:                             "data.blocked is not defined",
		denyIf + `data.postern.lib.tools.banished`:                           "banished",
		denyIf + `data.postern.lib.nothing.here`:                             "nothing",
		denyIf + `data.settings.samplin`:                                     `did you mean "sampling"`,
		denyIf + `not data.settings.masks.default`:                           `did you mean "defaults"`,
		denyIf + `action.name == "x"`:                                        "check its spelling and the imports",
		denyIf + `time.now_ns() > 0`:                                         "use input.time",
		denyIf + `not time.now_ns() > 0`:                                     "use input.time",
		denyIf + `rand.intn("a", 2) == 0`:                                    "chance",
		denyIf + `uuid.rfc4122("a") == ""`:                                   "chance",
		denyIf + `opa.runtime().env.HOME`:                                    "opa.runtime",
		denyIf + `http.send({"method": "GET", "url": "http://127.0.0.1:1"})`: "network",
		denyIf + `net.lookup_ip_addr("localhost")`:                           "network",
		denyIf + `time.clock([input.time.unix, "Local"])[0] > 9`:             "differs between machines",
		denyIf + `{ upper("a") with upper as uuid.rfc4122 }`:                 "uuid.rfc4122",
	} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			_, err := Load(inRequest(rules).lean(t, ""))
			wantError(t, err, "own.rego:2: ", want)
		})
	}
}

func TestMistakesAcrossFilesFailTheLoad(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"stage":         {files{"a.rego": "package postern.requests"}, []string{"a.rego:1", `did you mean "postern.request"`}},
		"under a stage": {files{"a.rego": "package postern.request.mine"}, []string{"a.rego:1", "never asks"}},
		"outside":       {files{"a.rego": "package authz"}, []string{"a.rego:1", "postern.lib"}},
		"inbound":       {files{"a.rego": "package postern.inbound\n" + denyIf + `input.caller.id == ""`}, []string{"a.rego:2", "no input.caller"}},
		"hold at login": {
			files{"a.rego": "package postern.login\nlimit contains {`rule`: `r`, `key`: ``, `max`: 1, `over`: `hold`}"},
			[]string{"a.rego:2", "only postern.request"},
		},
		"empty":  {files{"a.rego": ""}, []string{"a.rego", "package line"}},
		"UTF-16": {files{"a.rego": "\xff\xfep\x00"}, []string{"a.rego", "save it as UTF-8"}},
		"import": {inRequest("import input.action\n" + denyIf + `action.nmae == "x"`), []string{"own.rego:3", `"name"`}},
		"shared helper": {
			files{"a.rego": "package postern.request\n_ok if true", "b.rego": "package postern.request\n_ok if true"},
			[]string{"b.rego:2", "a.rego", "postern.lib"},
		},
		"library": {files{"a.rego": "package postern.lib.mine\nok if input.caller.emial"}, []string{"a.rego:2", `"email"`}},
		"library in the wrong stage": {
			files{
				"a.rego": "package postern.lib.mine\nok if false\nelse if input.method == `x`",
				"b.rego": "package postern.list\nhide if data.postern.lib.mine.ok",
			},
			[]string{"a.rego:3", "postern.list", "input.method"},
		},
		"profile rule":  {files{"a.rego": "package postern.profile.app\nacton := {}"}, []string{"a.rego:2", `nothing reads "acton"`}},
		"profile input": {files{"a.rego": "package postern.profile.app\nunmasked if input.item"}, []string{"a.rego:2", "input.item"}},
		"profile risk":  {files{"a.rego": "package postern.profile.app\naction := {`risk`: `low`}"}, []string{"a.rego:2", `"write"`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := Load(c.files.lean(t, ""))
			wantError(t, err, c.want...)
		})
	}
}

func TestMistakesFoundAtEvaluation(t *testing.T) {
	const cost = `limit contains {"rule": "r", "key": "k", "max": 5, "cost": input.action.arguments.n}`
	for _, c := range []struct{ rules, good, bad, want string }{
		{cost, `{"n":1}`, `{}`, "value is undefined"},
		{cost, `{"n":0}`, `{"n":-0.01}`, "must not be negative"},
		{cost, `{"n":1}`, `{"n":"hunter2"}`, "must be a number"},
		{cost, `{"n":1e400}`, `{"n":1e999999999}`, "exponent"},
		{cost, `{"n":1e-400}`, `{"n":1e-999999999}`, "exponent"},
		{cost, `{"n":1}`, `{"n":1,"n":"hunter2"}`, "invalid JSON"},
		{`deny contains input.action.arguments`, `{"rule":"r","message":"m"}`, `{"rule":"r","mesage":"m"}`, "unknown key"},
		{`deny contains {"rule": "r", "message": sprintf("%v", [input.action.arguments.n])}`, `{"n":1}`, `{}`, "undefined"},
		{`mask contains {"pattern": input.action.arguments.n}`, `{"n":"a"}`, `{"n":"(hunter2"}`, "RE2"},
		{`allow := input.action.arguments.n`, `{"n":true}`, `{}`, "undefined"},
		{`allow := input.action.arguments.n`, `{"n":true}`, `{"n":false}`, "conflicting values"},
		{"_n := input.action.arguments.n\n_n := 1\n" + denyIf + `_n == 2`, `{"n":1}`, `{"n":"hunter2 at x:1\nhunter2"}`, "conflicting values"},
		{`lookup["a"] := {"tool": "t", "arguments": {"n": input.action.arguments.n}}`, `{"n":1}`, `{}`, "undefined"},
		{`lookup[input.action.arguments.n] := {"tool": "t"}`, `{"n":"a"}`, `{}`, "undefined"},
		{denyIf + `to_number(input.action.arguments.n) > 5`, `{"n":"1"}`, `{"n":"hunter2"}`, "to_number: "},
		{denyIf + `to_number(input.action.arguments.n) / 3 > 5`, `{"n":"1"}`, `{"n":"1e-999999999"}`, "exponent"},
		{denyIf + `json.unmarshal(input.action.arguments.n)[0] * 2 > 5`, `{"n":"[1]"}`, `{"n":"[1e-999]"}`, "exponent"},
		{denyIf + `input.action.arguments.n + 1 > 5`, `{"n":1}`, `{"n":"hunter2"}`, "plus: operand 1 must be number"},
		{denyIf + `not startswith(input.action.arguments.n, "a")`, `{"n":"a"}`, `{"n":1}`, "must be string but got number"},
		{denyIf + `time.date([0, input.action.arguments.n])`, `{"n":"UTC"}`, `{"n":"Local"}`, "differs between machines"},
	} {
		t.Run(c.rules+c.bad, func(t *testing.T) {
			t.Parallel()
			set := load(t, inRequest(c.rules), "")
			decide(t, set, call("t", c.good))
			decision, err := set.Request(t.Context(), call("t", c.bad))
			wantError(t, err, c.want)
			if decision != nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got decision %v with error %v", decision, err)
			}
			wantError(t, err, "own.rego:2")
		})
	}
}

func TestValueIsCheckedOnlyOnceTheBodyHolds(t *testing.T) {
	set := load(t, inRequest(`mark contains {"name": input.action.arguments.n, "for": "1h"} if { name == "other"; name = input.tool.name }`), "")
	decide(t, set, call("t", `{}`))
	_, err := set.Request(t.Context(), call("other", `{}`))
	wantError(t, err, "undefined")
}

func TestNotHoldsForAMissingValue(t *testing.T) {
	set := load(t, inRequest(denyIf+`not input.action.arguments.project in {"ours"}`), "")
	for arguments, want := range map[string]string{`{}`: "r", `{"project":"theirs"}`: "r", `{"project":"ours"}`: ""} {
		if got := deniedBy(decide(t, set, call("t", arguments))); got != want {
			t.Errorf("%s: denied by %q, want %q", arguments, got, want)
		}
	}
}

func TestAComprehensionSeesTheVariablesAroundIt(t *testing.T) {
	for _, helper := range []string{
		`_missing(key) if not object.get(input.action.arguments, key, null) in {1, 2}`,
		`_missing(key) if key != "a"`,
	} {
		set := load(t, inRequest(helper+`
_odd(key) := [input.action.arguments[key] | _missing(key)]
`+denyIf+`_odd("b") != []`), "")
		for arguments, want := range map[string]string{`{"a":1,"b":3}`: "r", `{"a":1}`: ""} {
			if got := deniedBy(decide(t, set, call("t", arguments))); got != want {
				t.Errorf("%s with %s: denied by %q, want %q", helper, arguments, got, want)
			}
		}
	}
}

func TestSlowRuleIsStopped(t *testing.T) {
	set := load(t, inRequest(denyIf+`{ n := numbers.range(1, 2000); some a in n; some b in n; some c in n; a + b + c < 0 }`), "")
	set.timeout = 20 * time.Millisecond
	if _, err := set.Request(t.Context(), call("t", `{}`)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestMistakesInSettingsNameTheirPath(t *testing.T) {
	for _, c := range []struct{ settings, path, want string }{
		{`{"samplng": true}`, "samplng", `did you mean "sampling"`},
		{`{"sampling": "yes"}`, "sampling", "want boolean"},
		{`{"login": {"guesses": {"mx": 5}}}`, "login guesses mx", `did you mean "max"`},
		{`{"login": {"guesses": {"per": "soon"}}}`, "login guesses per", "such as"},
		{`{"read_only": "token:a"}`, "read_only", "want array"},
		{`{"read_only": ["intern"]}`, "read_only 0", "token:NAME"},
		{`{"origins": ["claude.ai"]}`, "origins 0", "https://claude.ai"},
		{`{"hosts": ["https://a.example"]}`, "hosts 0", "without a scheme"},
		{`{"calls_per_minute": 0}`, "calls_per_minute", "minimum"},
		{`{"tools": [{"callers": ["token:a"]}]}`, "tools 0", "deny"},
		{`{"tools": [{"deny": ["a"], "callers": []}]}`, "tools 0 callers", "minItems"},
		{`{"tools": [{"deny": ["a"], "callers": null}]}`, "tools 0 callers", "want array"},
		{`{"tools": [{"deny": ["a"]}, {"deny": ["a"], "upstreams": ["dcos"]}]}`, "tools 1 upstreams 0", `did you mean "docs"`},
		{`{"risk": [{"tools": ["a"], "risk": "low"}]}`, "risk 0 risk", "destructive"},
		{`{"caps": [{"name": "a", "tools": ["a"], "max": 1, "weight": {"sum": "a", "count": "b"}}]}`, "caps 0 weight", "exactly one"},
		{`{"sizes": [{"arguments": {"title": "200"}}]}`, "sizes 0 arguments title", "want integer"},
		{`{"sizes": [{"arguments": {"a..b": 200}}]}`, "sizes 0 arguments a..b", "joined by dots"},
		{`{"holds": [{"callers": ["*"]}]}`, "holds 0", "tools"},
		{`{"max_pending_holds": 0}`, "max_pending_holds", "minimum"},
		{`{"masks": {"patterns": ["("]}}`, "masks patterns 0", "missing closing )"},
		{`{"calls_per_minute": 1e999999999}`, "", "exponent"},
		{`[]`, "", "must be a map"},
	} {
		t.Run(c.settings, func(t *testing.T) {
			t.Parallel()
			_, err := Load(files{}.lean(t, c.settings))
			wantError(t, err, c.want)
			if mistake, ok := errors.AsType[*SettingError](err); !ok || !slices.Equal(mistake.Path, strings.Fields(c.path)) {
				t.Errorf("got %#v, want a SettingError at %q", mistake, c.path)
			}
		})
	}
}
