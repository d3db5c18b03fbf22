package policy

import (
	"encoding/json"
	"strings"
	"testing"
)

func accessText(a Access) string {
	return strings.Join(strings.Fields(strings.Join([]string{
		a.Verdict, a.AtBest, strings.Join(a.DependsOn, ","), strings.Join(a.Rules, ","), strings.Join(a.Limits, ","),
	}, " ")), " ")
}

func denyAs(rule, body string) string {
	return `deny contains {"rule": "` + rule + `", "message": "m"} if { ` + body + " }\n"
}

func TestAccessSaysWhatBecomesOfEveryCall(t *testing.T) {
	t.Parallel()
	set := load(t, files{
		"own.rego": "package postern.request\n" +
			denyAs("big", `input.action.arguments.n > 100; input.action.name == "refund"`) +
			denyAs("nested", `_odd`) + `_odd if { input.action.arguments.odd; input.tool.name == "nested" }` + "\n" +
			denyAs("weekend", `input.time.weekday == "Sunday"; input.caller.id == "token:temp"`) +
			denyAs("owner", `input.tool.name == "push"; not input.action.arguments.owner == "acme"`) +
			denyAs("in-use", `input.tool.name == "drop"; not input.facts.table.empty`) +
			denyAs("broken", `input.tool.name == "broken"; to_number(input.tool.name) > 1`) +
			denyAs("client", `input.tool.name == "share"; input.caller.client.name != "Desk"`),
		"list.rego": "package postern.list\nhide if input.item.name == \"debug\"",
	}, `{
		"read_only": ["token:reader"], "outgoing_secrets": "deny",
		"tools": [{"deny": ["format"]}],
		"holds": [{"name": "ask", "tools": ["send", "post"]}],
		"sizes": [{"tools": ["post", "format"], "arguments": {"text": 10}}],
		"caps": [{"name": "few", "tools": ["ping"], "max": 3}, {"name": "none", "tools": ["never"], "max": 0},
			{"name": "euros", "tools": ["pay"], "max": 9, "weight": {"sum": "euros"}}],
		"labels": [{"tools": ["mail"], "labels": ["outward"]}], "flows": {"action": "hold"}}`)
	for _, c := range []struct{ caller, tool, want string }{
		{"token:ci", "edit", "allowed"},
		{"token:reader", "edit", "refused read-only"},
		{"token:reader", "refund", "refused read-only"},
		{"token:ci", "format", "refused tools"},
		{"token:ci", "send", "held ask"},
		{"token:ci", "post", "depends held arguments ask,size"},
		{"token:ci", "refund", "depends allowed arguments big"},
		{"token:ci", "nested", "depends allowed arguments nested"},
		{"token:ci", "push", "depends allowed arguments owner"},
		{"token:ci", "drop", "depends allowed lookups in-use"},
		{"token:temp", "edit", "depends allowed time weekend"},
		{"token:ci", "mail", "depends allowed marks flow"},
		{"token:ci", "share", "depends allowed client client"},
		{"token:ci", "broken", "refused policy-error"},
		{"token:ci", "ping", "allowed few"},
		{"token:ci", "never", "refused none"},
		{"token:ci", "pay", "depends allowed arguments caps,euros"},
		{"token:ci", "debug", "refused "},
	} {
		in := call(c.tool, `{}`)
		in.Caller.ID = c.caller
		for range 2 { // the second answer comes from caches
			access := set.Access(t.Context(), listing(in), "client")
			if c.tool == "debug" && access.Hidden && strings.HasSuffix(access.Rules[0], "list.rego:2") {
				continue
			}
			if got := accessText(access); got != c.want {
				t.Errorf("%s calls %s: %q, want %q", c.caller, c.tool, got, c.want)
			}
		}
	}
}

func TestAccessUnderAnAllowOfTheTeams(t *testing.T) {
	t.Parallel()
	set := load(t, inRequest(`allow if { input.action.arguments.dry_run; input.tool.name == "deploy" }
		allow if input.caller.id == "token:admin"`), `{"default_allow": false}`)
	for _, c := range []struct{ caller, tool, want string }{
		{"token:ci", "edit", "refused not-allowed"},
		{"token:ci", "deploy", "depends allowed arguments not-allowed"},
		{"token:admin", "deploy", "allowed"},
	} {
		in := call(c.tool, `{}`)
		in.Caller.ID = c.caller
		if got := accessText(set.Access(t.Context(), listing(in))); got != c.want {
			t.Errorf("%s calls %s: %q, want %q", c.caller, c.tool, got, c.want)
		}
	}
}

func TestAccessWhereAProfileReadsTheArguments(t *testing.T) {
	t.Parallel()
	set := load(t, nil, `{"read_only": ["token:ci"], "github": {"public": ["acme/site"]}}`)
	for _, c := range []struct{ profile, tool, want string }{
		{"kanna", "send_message", AccessRefused},
		{"kanna", "kanna_command", AccessDepends}, // some commands only read
		{"github", "create_issue", AccessRefused},
		{"kangentic", "kangentic_create_task", AccessRefused},
		{"filesystem", "write_file", AccessRefused},
		{"filesystem", "read_text_file", AccessDepends},
		{"memory", "read_graph", AccessAllowed},
	} {
		in := call(c.tool, `{}`)
		in.Upstream.Profile, in.Tool.Annotations = c.profile, json.RawMessage(`{}`)
		if got := set.Access(t.Context(), listing(in)); got.Verdict != c.want {
			t.Errorf("%s %s: %s, want %s", c.profile, c.tool, accessText(got), c.want)
		}
	}
}
