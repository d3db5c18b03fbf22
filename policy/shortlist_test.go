package policy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

var (
	longTool      = strings.Repeat("long.", 12)
	someTools     = []string{"send", "Send", "send_mail", "resend", "drop", "a.b", "d_send", "twin", "command", longTool}
	toolPatterns  = append([]string{"*", "send*", "*send", "*en*", "s*l", "d_*", "d_drop", "d_*end", "chat.send", "chat.*", "other", PrefixedName("d_", "a.b"), PrefixedName("d_", longTool)}, someTools...)
	callerChoices = []string{"*", "token:a", "token:*", "token:*b", "password", "group:ops", "group:o*", "email:Ann@example.com", "email:*@EXAMPLE.com", "email:*", "token:none", "token:A"}
)

const twinsProfile = `package postern.profile.app
	action := {"name": "chat.send"} if input.tool.name == "command"
	aliases := {"chat.send": ["twin"], "drop": ["other"]}`

// randomLists gives each list of the settings entries with any of the selectors.
func randomLists(r *rand.Rand) string {
	some := func(choices []string) []string {
		return []string{pick(r, choices...), pick(r, choices...)}[:1+r.IntN(2)]
	}
	settings := map[string][]map[string]any{}
	for i := range 14 {
		for list, entry := range map[string]map[string]any{
			"tools": {}, "risk": {"risk": []string{"read", "write"}[i%2]}, "caps": {"name": fmt.Sprint("cap", i), "max": 9},
			"holds": {"name": fmt.Sprint("hold", i)}, "sizes": {"arguments": map[string]int{"text": i}}, "labels": {"labels": []string{"untrusted"}},
		} {
			settings[list] = append(settings[list], entry)
		}
	}
	for _, list := range []string{"tools", "risk", "caps", "holds", "sizes", "labels"} {
		for _, entry := range settings[list] {
			switch {
			case list == "tools":
				entry[pick(r, "deny", "deny", "deny", "allow")] = some(toolPatterns[1:])
			case list == "risk" || list == "caps" || list == "holds" || r.IntN(5) > 0:
				entry["tools"] = some(toolPatterns)
			}
			if r.IntN(2) == 0 || entry["allow"] != nil {
				entry["upstreams"] = some([]string{"docs", "board", "b*"})
			}
			if list != "risk" && (r.IntN(4) > 0 || entry["allow"] != nil) {
				entry["callers"] = some(callerChoices)
			}
		}
	}
	text, _ := json.Marshal(settings)
	return string(text)
}

func answersTo(t *testing.T, set *Set, in *RequestInput) string {
	action, err := set.Action(t.Context(), in)
	must(t, err)
	mapped := *in
	mapped.Action = action
	marks, err := set.Response(t.Context(), &ResponseInput{RequestInput: mapped, Kind: "result"})
	return fmt.Sprint(action.Name, action.Risk, describe(set.Hide(t.Context(), listing(&mapped))), describe(set.Request(t.Context(), &mapped)), describe(marks, err))
}

func indexesOf(set *Set) (made int) {
	for _, index := range set.shortlists.made.Range {
		if index.(*entryIndex) != nil {
			made++
		}
	}
	return made
}

func TestShortlistsChangeNoAnswer(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		r := rand.New(rand.NewPCG(seed, 1))
		options := files{"app.rego": twinsProfile}.lean(t, randomLists(r))
		options.Prefixes = map[string]string{"docs": "d_"}
		var sets [2]*Set
		for i := range sets {
			engine, err := Load(options)
			must(t, err)
			sets[i] = engine.Current()
		}
		indexed, whole := sets[0], sets[1]
		clear(whole.shortlists.lists)
		different := map[string]bool{}
		for range 120 {
			in := call(pick(r, someTools...), `{"text":"0123456"}`)
			in.Upstream = Upstream{Name: pick(r, "docs", "board"), Profile: pick(r, "mcp", "app")}
			in.Caller.ID, in.Caller.Email, in.Caller.Groups = pick(r, "token:a", "token:b", "password", "oidc:x#1"), pick(r, "", "", "ANN@example.com"), pick(r, nil, nil, []string{"ops"})
			got, want := answersTo(t, indexed, in), answersTo(t, whole, in)
			if different[want] = true; got != want {
				t.Fatalf("seed %d, %s of %+v by %+v:\n got %s\nwant %s", seed, in.Tool.Name, in.Upstream, in.Caller, got, want)
			}
		}
		if len(different) < 30 || indexesOf(indexed) < 7 || indexesOf(whole) > 0 {
			t.Errorf("%d different answers, from %d indexes, show too little", len(different), indexesOf(indexed))
		}
	}
}

// manyEntries is a list of the settings, whose entry has # for its number.
func manyEntries(list, entry string, n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = strings.ReplaceAll(entry, "#", fmt.Sprint(i))
	}
	return fmt.Sprintf(`{%q: [%s]}`, list, strings.Join(entries, ","))
}

func TestRulesThatChangeTheSelectorsGetWholeLists(t *testing.T) {
	t.Parallel()
	for name, own := range map[string]files{
		"another way to match": {"own.rego": "package postern.lib.match\ntool(patterns) if upper(input.tool.name) == upper(trim_suffix(patterns[_], `_3`))"},
		"another input":        inRequest(denyIf + `{ data.postern.lib.tools.forbidden with input.tool.name as "drop_3" }`),
	} {
		if deniedBy(decide(t, load(t, own, manyEntries("tools", `{"deny": ["drop_#"]}`, 20)), call("drop", `{}`))) == "" {
			t.Errorf("with %s, the entry was missed", name)
		}
	}
}

func TestAccessKnowsWhatAShortlistDependsOn(t *testing.T) {
	t.Parallel()
	set := load(t, appProfile, manyEntries("holds", `{"tools": ["drop_#"]}`, 20))
	for tool, want := range map[string]string{"command": AccessDepends, "drop_3": AccessHeld, "other": AccessAllowed} {
		if got := set.Access(t.Context(), listing(appCall(tool, `{}`))); got.Verdict != want {
			t.Errorf("%s: %+v, want %s", tool, got, want)
		}
	}
}

// Allocations stand for the work, since each step of Rego makes some.
func TestManyEntriesCostLittleMoreThanNone(t *testing.T) {
	costOf := func(settings string) (list, calls float64) {
		set, n := load(t, inRequest(""), settings), 0
		fresh := func() *RequestInput {
			n++
			in := call(fmt.Sprint("tool_", n, "_get"), `{"n":1}`)
			in.Caller.ID = fmt.Sprint("token:", n, "x")
			return in
		}
		list = testing.AllocsPerRun(100, func() {
			if hidden, err := set.Hide(t.Context(), listing(fresh())); hidden || err != nil {
				t.Fatal(hidden, err)
			}
		})
		return list, testing.AllocsPerRun(100, func() { decide(t, set, fresh()) })
	}
	list, calls := costOf("")
	for _, c := range [][2]string{
		{"tools", `{"deny": ["drop_#", "wipe_#_*", "*_#_all"]}`},
		{"tools", `{"callers": ["token:#", "group:#"], "allow": ["read_*"]}`},
		{"caps", `{"name": "c#", "tools": ["pay_#"], "max": 5, "weight": {"sum": "n"}}`},
		{"holds", `{"callers": ["email:*@#.example"], "tools": ["*"]}`},
	} {
		if longList, longCalls := costOf(manyEntries(c[0], c[1], 500)); longList > 2*list || longCalls > 2*calls {
			t.Errorf("with 500 of %s, a listed tool makes %v allocations and a call %v; with none, %v and %v", c[1], longList, longCalls, list, calls)
		}
	}
}
