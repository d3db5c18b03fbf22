package policy

import (
	"strings"
	"testing"
)

func TestRestrictsByName(t *testing.T) {
	t.Parallel()
	own := inRequest(denyIf + `{ input.action.name == "query_db"; data.settings.mine }`)
	engine, err := Load(own.options(t, `{
		"tools": [
			{"deny": ["delete_*"], "callers": ["token:ci"], "upstreams": ["docs"]},
			{"deny": ["*"], "callers": ["token:old"]},
			{"allow": ["search"], "callers": ["token:bot"]},
			{"allow": ["get_*"], "upstreams": ["board"]}
		],
		"holds": [{"tools": ["send"]}, {"risk": "write"}, {"tools": ["**"]}],
		"caps": [{"name": "n", "tools": ["refund", "send_message"], "max": 1}],
		"sizes": [{"tools": ["post"], "arguments": {"text": 1}}],
		"risk": [{"tools": ["fetch"], "risk": "write"}, {"tools": ["find"], "risk": "read"}],
		"masks": {"unmasked": [{"tools": ["mint"]}]},
		"mine": {"upstreams": {"odd": {}}, "rules": [{"tools": ["export", 1]}]}
	}`))
	must(t, err)
	for upstream, want := range map[Upstream]string{
		{Name: "docs", Profile: "mcp"}:       "delete_user send refund post fetch export query_db",
		{Name: "other", Profile: "mcp"}:      "send refund post fetch export query_db",
		{Name: "board", Profile: "mcp"}:      "delete_user send refund post fetch export query_db find mint search",
		{Name: "docs", Profile: "kangentic"}: "delete_user send refund post fetch export query_db find mint search get_page",
	} {
		var got []string
		for tool := range strings.FieldsSeq("delete_user send refund post fetch export query_db find mint search get_page") {
			restricted, err := engine.Current().RestrictsByName(t.Context(), upstream, tool)
			must(t, err)
			if restricted {
				got = append(got, tool)
			}
		}
		wantEqual(t, strings.Join(got, " "), want)
	}
}

func TestWithheldToolIsUnlistedAndRefusedWithTheMend(t *testing.T) {
	t.Parallel()
	set := load(t, nil, "")
	for status, withheld := range map[string]bool{"withheld": true, "new": false} {
		in := call("remove_user", "")
		in.Tool.Status = status
		hidden, err := set.Hide(t.Context(), listing(in))
		must(t, err)
		wantEqual(t, hidden, withheld)
		hidden, err = set.Hide(t.Context(), in.listed())
		must(t, err)
		wantEqual(t, hidden, false)
		denials := decide(t, set, in).Denials
		wantEqual(t, len(denials) == 1 && strings.Contains(denials[0].Message, "postern tools accept"), withheld)
	}
}
