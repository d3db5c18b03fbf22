package policy

import (
	"reflect"
	"slices"
	"testing"
)

const teamRule = `package postern.request
deny contains {"rule": "team", "message": "no"} if input.caller.id in data.Teams.interns`

func TestRulesReadDataFiles(t *testing.T) {
	for name, text := range map[string]string{
		"data.json":               `{"Teams": {"interns": ["token:ci"]}}`,
		"Teams/data.yaml":         "\ufeff# Who is new.\r\n---\r\ninterns:\r\n  - token:ci\r\n\r\n",
		"Teams/interns/Data.JSON": `["token:ci"]`,
	} {
		set := load(t, files{"own.rego": teamRule, name: text, "notes.json": "not data"}, "")
		other := call("send", "{}")
		other.Caller.ID = "token:other"
		if got, twin := deniedBy(decide(t, set, call("send", "{}"))), deniedBy(decide(t, set, other)); got != "team" || twin != "" {
			t.Errorf("%s: denied by %q, and the twin by %q", name, got, twin)
		}
	}
}

func TestMistakesInDataAreNamed(t *testing.T) {
	for _, c := range []struct {
		files          files
		settings, want string
	}{
		{files{"data.json": `{"a": 1, "a": 2}`}, "", "data.json: invalid JSON"},
		{files{"data.yaml": "a: 1\na: 2"}, "", "data.yaml: "},
		{files{"data.yaml": "a: 1\n---\nb: 2"}, "", "several documents"},
		{files{"data.yaml": ""}, "", "data.yaml: the file is empty"},
		{files{"data.json": `[1]`}, "", "must be a map"},
		{files{"data.json": `{"a": 1e9999}`}, "", "exponent"},
		{files{"postern/lib/data.json": `{}`}, "", "data.postern is Postern's own"},
		{files{"data.json": `{"a": {"b": 1}}`, "a/data.yml": "b: 2"}, "", "data.a.b is also set by "},
		{files{"settings/data.yaml": "read_only: [password]"}, `{"read_only": []}`, "data.settings.read_only is also set by policy.settings"},
		{files{"settings/data.yaml": "holds: [{risk: nope}]"}, "", "settings/data.yaml: settings.holds.0.risk: "},
		{files{"settings/data.yaml": "hodls: []"}, "", "settings/data.yaml: settings.hodls: no policy reads"},
		{files{"settings/data.yaml": "login: {people: []}"}, "", "must be in the configuration"},
		{files{"settings/data.yaml": "sampling: true"}, `{"hodls": []}`, "policy.settings.hodls: no policy reads"},
		{files{"own.rego": teamRule, "Teams/data.yaml": "intern: []"}, "", `did you mean "intern"`},
	} {
		_, err := Load(c.files.lean(t, c.settings))
		wantError(t, err, c.want)
	}
}

func TestSettingsJoinAndSayWhereTheyCameFrom(t *testing.T) {
	set := load(t, files{"settings/data.yaml": "read_only: [token:ci]\nflows: {action: deny}"}, `{"flows": {"for": "1h"}}`)
	if got := deniedBy(decide(t, set, call("send", "{}"))); got != "read-only" {
		t.Errorf("denied by %q", got)
	}
	for _, want := range []Setting{
		{"flows.action", []byte(`"deny"`), set.Files()[0].Name}, {"flows.for", []byte(`"1h"`), "policy.settings"}, {"sampling", []byte("false"), ""},
	} {
		if !slices.ContainsFunc(set.Settings(), func(s Setting) bool { return reflect.DeepEqual(s, want) }) {
			t.Errorf("the settings lack %s = %s from %q", want.Key, want.Value, want.Origin)
		}
	}
}
