package policy

import (
	"encoding/json"
	"testing"
)

// wholeCall asks what the proxy asks for one tool call.
func wholeCall(t testing.TB, set *Set) func() {
	ctx, request := t.Context(), call("create_task", `{"title":"Write the report","tags":["a","b"],"euros":12.5}`)
	http := &HTTPInput{Method: "POST", Path: "/mcp", Host: "mcp.example.com", Address: request.Address}
	list := listing(request)
	response := &ResponseInput{RequestInput: *request, Kind: "result", Result: json.RawMessage(`{"content":[]}`)}
	allowed := func(decision *Decision, err error) {
		if err != nil || len(decision.Denials) > 0 {
			t.Fatal(decision, err)
		}
	}
	return func() {
		allowed(set.HTTP(ctx, http))
		if action, err := set.Action(ctx, request); err != nil || action.Risk != RiskWrite {
			t.Fatal(action, err)
		}
		if hidden, err := set.Hide(ctx, list); err != nil || hidden {
			t.Fatal(hidden, err)
		}
		allowed(set.Request(ctx, request))
		allowed(set.Response(ctx, response))
	}
}

func BenchmarkToolCall(b *testing.B) {
	for _, c := range []struct{ name, rules, settings string }{
		{name: "defaults"},
		{name: "rate, cap and tool list", settings: `{"calls_per_minute": 600, "tools": [{"deny": ["drop_*"]}],
			"caps": [{"name": "tasks", "tools": ["create_*"], "max": 500}]}`},
		{name: "rule reading an argument", rules: `deny contains {"rule": "r", "message": "m"} if input.action.arguments.euros > 100`},
		{name: "size limit", settings: `{"sizes": [{"tools": ["create_task"], "arguments": {"title": 200}}]}`},
		{name: "weighted cap", settings: `{"caps": [{"name": "euros", "tools": ["create_task"], "max": 500, "weight": {"sum": "euros"}}]}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			engine, err := Load(inRequest(c.rules).options(b, c.settings))
			must(b, err)
			ask := wholeCall(b, engine.Current())
			b.ReportAllocs()
			for b.Loop() {
				ask()
			}
		})
	}
}

func BenchmarkLoad(b *testing.B) {
	for b.Loop() {
		_, err := Load(Options{Profiles: []string{"mcp"}})
		must(b, err)
	}
}
