package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestSettingsMayNameAToolAsClientsSeeIt(t *testing.T) {
	t.Parallel()
	long, odd := strings.Repeat("long_", 10), "files.écrire"
	options := files{}.options(t, fmt.Sprintf(`{
		"tools": [{"deny": ["d_write_file", "d_drop_*", %q, %q]}, {"callers": ["token:few"], "allow": ["d_search", "*_list"]}],
		"risk": [{"tools": ["d_peek"], "risk": "read"}],
		"holds": [{"tools": ["d_send"]}]}`, PrefixedName("d_", long), PrefixedName("d_", odd)))
	options.Prefixes, options.Profiles = map[string]string{"docs": "d_", "board": ""}, []string{"mcp"}
	engine, err := Load(options)
	must(t, err)
	set := engine.Current()

	for _, c := range []struct{ upstream, caller, tool, want string }{
		{"docs", "token:ci", "write_file", "tools"},
		{"docs", "token:ci", "drop_table", "tools"},
		{"docs", "token:ci", long, "tools"},
		{"docs", "token:ci", odd, "tools"},
		{"docs", "token:ci", long + "x", ""},
		{"docs", "token:ci", "read_file", ""},
		{"board", "token:ci", "write_file", ""},
		{"docs", "token:few", "search", ""},
		{"board", "token:few", "search", "tools"},
		{"docs", "token:few", "list", "tools"}, // a star does not stand for the prefix
	} {
		in := call(c.tool, `{}`)
		in.Upstream.Name, in.Caller.ID = c.upstream, c.caller
		hidden, err := set.Hide(t.Context(), listing(in))
		must(t, err)
		if got := deniedBy(decide(t, set, in)); got != c.want || hidden != (c.want != "") {
			t.Errorf("%+v: denied by %q, hidden %v", c, got, hidden)
		}
	}
	if action, err := set.Action(t.Context(), call("peek", `{}`)); err != nil || action.Risk != RiskRead {
		t.Errorf("the risk is %q, %v", action.Risk, err)
	}
	if len(decide(t, set, call("send", `{}`)).Holds) != 1 {
		t.Error("the call is not held")
	}
	if restricted, err := set.RestrictsByName(t.Context(), Upstream{Name: "docs", Profile: "mcp"}, "write_file"); err != nil || !restricted {
		t.Errorf("a rename would escape: %v", err)
	}
}
