package policy

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestEveryEffectReachesTheDecision(t *testing.T) {
	set := load(t, inRequest(`import input.action
		deny contains {"rule": "z", "message": $"No {action.name}."}
		deny contains {"rule": "a", "message": "First."}
		limit contains {"rule": "refunds", "key": input.caller.id, "max": 5e2, "per": "7d", "cost": action.arguments.euros}
		limit contains {"rule": "ever", "key": "", "max": 1, "message": "Once."}
		limit contains {"rule": "ever", "key": "", "max": 1, "message": "Once."} if action.name == "refund"
		limit contains {"rule": "soft", "key": "", "max": 1, "over": "hold"}
		hold contains {"rule": "ask", "message": "Sure?"}
		hold contains {"rule": "later", "message": "", "release_after": "30s", "draft": true}
		mask contains {"path": ["customers", "*", "iban"]}
		filter contains {"path": ["messages"], "field": "id", "keep": {"<42>", action.arguments.id}, "required": true}
		mark contains {"name": "seen", "for": "1h"}`), `{"masks": {"defaults": false}}`)
	wantEqual(t, decide(t, set, call("refund", `{"euros": 19.99, "id": 9007199254740993}`)), &Decision{
		Denials: []Denial{{"a", "First."}, {"z", "No refund."}},
		Limits: []Limit{
			{Rule: "refunds", Key: "token:ci", Max: "500", Cost: "19.99", Per: 7 * 24 * time.Hour},
			{Rule: "ever", Max: "1", Cost: "1", Message: "Once."},
			{Rule: "soft", Max: "1", Cost: "1", Hold: true},
		},
		Holds: []Hold{{Rule: "ask", Message: "Sure?"}, {Rule: "later", ReleaseAfter: 30 * time.Second, Draft: true}},
		Masks: []Mask{{Path: []string{"customers", "*", "iban"}}},
		Filters: []Filter{{
			Path: []string{"messages"}, Field: "id", Required: true,
			Keep: []json.RawMessage{[]byte(`9007199254740993`), []byte(`"<42>"`)},
		}},
		Marks: []Mark{{"seen", time.Hour}},
	})
}

func TestMaxPendingHolds(t *testing.T) {
	wantEqual(t, load(t, nil, "").MaxPendingHolds(Caller{}), 20)
	wantEqual(t, load(t, nil, `{"max_pending_holds": 3e2}`).MaxPendingHolds(Caller{}), 300)
	wantEqual(t, load(t, nil, "").MaxPendingHolds(Caller{Via: "source"}), 1000)
}

func TestInboundAndReply(t *testing.T) {
	set := load(t, files{
		"in.rego":  "package postern.inbound\n" + `deny contains {"rule": "r", "message": json.marshal(object.remove(input, ["time"]))} if input.sender == "spam"`,
		"out.rego": "package postern.request\n" + `hold contains {"rule": "r", "message": json.marshal(input.reply)} if { input.reply.source == "chats"; input.reply.confidence < 0.8 }`,
	}, "")
	for sender, want := range map[string][]Denial{
		"friend": nil,
		"spam":   {{"r", `{"message":{"id":7},"sender":"spam","source":"chats","text":"hi","thread":"42"}`}},
	} {
		decision, err := set.Inbound(t.Context(), &InboundInput{Source: "chats", Thread: "42", Sender: sender, Text: "hi", Message: []byte(`{"id":7}`)})
		must(t, err)
		wantEqual(t, decision.Denials, want)
	}

	in := call("send", "")
	wantEqual(t, len(decide(t, set, in).Holds), 0)
	in.Reply = Reply{Source: "chats", By: "agent", Confidence: 0.8, Text: "ok", Thread: Thread{Key: "42", Level: "auto", AllowAuto: true}}
	wantEqual(t, len(decide(t, set, in).Holds), 0)
	in.Reply.Confidence = 0.79
	wantEqual(t, decide(t, set, in).Holds[0].Message,
		`{"by":"agent","confidence":0.79,"source":"chats","text":"ok","thread":{"allow_auto":true,"declined":false,"key":"42","level":"auto","outdated":false}}`)
	in.Reply.Confidence = math.NaN()
	_, err := set.Request(t.Context(), in)
	wantError(t, err, "input.reply.confidence")
}

func TestNumbersAreExact(t *testing.T) {
	set := load(t, inRequest(`import input.action.arguments
		limit contains {"rule": "r", "key": "", "max": sum([arguments.a, arguments.b]), "cost": arguments.a * 3 - arguments.b}
		`+denyIf+`arguments.a == 9007199254740993`), "")
	for arguments, want := range map[string][3]string{
		`{"a": 0.1, "b": 0.2}`:                      {"0.3", "0.1", ""},
		`{"a": 9007199254740993, "b": 0.000000001}`: {"9007199254740993.000000001", "27021597764222978.999999999", "r"},
		`{"a": 9007199254740992, "b": 0}`:           {"9007199254740992", "27021597764222976", ""},
	} {
		decision := decide(t, set, call("t", arguments))
		wantEqual(t, [3]string{string(decision.Limits[0].Max), string(decision.Limits[0].Cost), deniedBy(decision)}, want)
	}
}

func TestRequestNeedsAnAllow(t *testing.T) {
	set := load(t, inRequest(`allow if input.tool.name == "search"`), `{"default_allow": false}`)
	wantEqual(t, deniedBy(decide(t, set, call("search", ""))), "")
	wantEqual(t, deniedBy(decide(t, set, call("other", ""))), "not-allowed")
}

func TestLookupsComeBeforeAllOtherRules(t *testing.T) {
	set := load(t, inRequest(`lookup["column"] := {"tool": "get_column", "arguments": {"id": input.action.arguments.id}}
		lookup["owner"] := {"tool": "whoami"} if input.facts.column.owned
		deny contains {"rule": "full", "message": input.facts.column.name} if not input.facts.column.tasks == 0`), "")
	in := call("delete_column", `{"id": 9007199254740993}`)
	wantEqual(t, decide(t, set, in), &Decision{Lookups: []Lookup{{"column", "get_column", []byte(`{"id":9007199254740993}`)}}})

	in.Facts = map[string]json.RawMessage{"column": []byte(`{"owned": true, "tasks": 2, "name": "Doing"}`)}
	wantEqual(t, decide(t, set, in), &Decision{Lookups: []Lookup{{"owner", "whoami", []byte(`{}`)}}})

	in.Facts["owner"] = []byte(`{}`)
	decision := decide(t, set, in)
	wantEqual(t, decision.Denials, []Denial{{"full", "Doing"}})
	wantEqual(t, len(decision.Lookups), 0)
}

var appProfile = files{"app.rego": `package postern.profile.app
	action := {"name": input.action.arguments.type, "arguments": input.action.arguments.params} if {
		input.tool.name == "command"
		input.action.arguments.type
	}
	action := {"name": "chat.send", "risk": "write"} if input.tool.name == "send"
	annotations := {"readOnlyHint": false} if input.item.name == "send"
	unmasked if input.action.name == "share"`}

func appCall(tool, arguments string) *RequestInput {
	in := call(tool, arguments)
	in.Upstream.Profile, in.Action.Risk, in.Tool.Annotations = "app", "", nil
	return in
}

func TestProfileMapsActions(t *testing.T) {
	set := load(t, appProfile, `{"risk": [{"tools": ["*.get"], "risk": "read"}]}`)
	for _, c := range []struct {
		in   *RequestInput
		want Action
	}{
		{appCall("send", `{"a": 1}`), Action{Name: "chat.send", Arguments: []byte(`{"a": 1}`), Risk: RiskWrite}},
		{appCall("command", `{"type": "chat.get", "params": {"n": 1.10}}`), Action{Name: "chat.get", Arguments: []byte(`{"n":1.10}`), Risk: RiskRead}},
		{appCall("other", `{}`), Action{Name: "other", Arguments: []byte(`{}`), Risk: RiskDestructive}},
		{call("send", `{}`), Action{Name: "send", Arguments: []byte(`{}`), Risk: RiskWrite}},
	} {
		got, err := set.Action(t.Context(), c.in)
		must(t, err)
		wantEqual(t, got, c.want)
	}
	_, err := set.Action(t.Context(), appCall("command", `{"type": "chat.get"}`))
	wantError(t, err, "app.rego:2", "undefined")
	wantEqual(t, []bool{set.HasProfile("app"), set.HasProfile("mcp"), set.HasProfile("ap")}, []bool{true, true, false})
}

func TestProfileAnnotatesAndUnmasks(t *testing.T) {
	set := load(t, appProfile, `{"masks": {"keys": ["iban"]}}`)
	for tool, want := range map[string]json.RawMessage{"send": []byte(`{"readOnlyHint":false}`), "other": nil} {
		got, err := set.Annotations(t.Context(), listing(appCall(tool, "")))
		must(t, err)
		wantEqual(t, got, want)
	}
	wantEqual(t, decide(t, set, appCall("share", "")).Masks, []Mask{{Key: "iban"}})
	for _, in := range []*RequestInput{appCall("send", ""), call("share", "")} {
		if masks := decide(t, set, in).Masks; len(masks) < 10 {
			t.Errorf("%v has only the masks %v", in.Action, masks)
		}
	}
}

func TestPlaceholderIsSeenHoweverItIsEscaped(t *testing.T) {
	set := load(t, nil, "")
	for arguments, want := range map[string]string{
		`{"a": ["KEY=[postern:redacted]"]}`:         "placeholder",
		`{"a": "\u005Bpostern\u003aredacted]"}`:     "placeholder",
		`{"[\u0070ostern:redacted]": 1}`:            "placeholder",
		`{"a": "QT1bcG9zdGVybjpyZWRhY3RlZF0="}`:     "placeholder",
		`{"a": "QUI9W3Bvc3Rlcm46cmVkYWN0ZWRd"}`:     "placeholder",
		`{"a": "QUJDPVtwb3N0ZXJuOnJlZGFjdGVkXQ=="}`: "placeholder",
		`{"a": "caf\u00e9 [postern: redacted]"}`:    "",
	} {
		wantEqual(t, deniedBy(decide(t, set, call("save", arguments))), want)
	}
}

func TestTimeIsInTheConfiguredZone(t *testing.T) {
	options := inRequest(`deny contains {"rule": "r", "message": json.marshal(input.time)}`).options(t, "")
	options.Location = time.FixedZone("east", 9*3600)
	engine, err := Load(options)
	must(t, err)
	set := engine.Current()
	wantEqual(t, set.clock().Location(), options.Location)
	wantEqual(t, decide(t, set.At(time.Unix(86400-60, 0)), call("t", "")).Denials[0].Message, `{"minute_of_day":539,"unix":86340,"weekday":"Friday"}`)
}

func TestTeamSettingsAreMergedOverTheDefaults(t *testing.T) {
	set := load(t, inRequest(denyIf+`input.tool.name in data.settings.team.frozen
		`+denyIf+`input.tool.name == object.get(data.settings, "retired", "")`),
		`{"team": {"frozen": ["deploy"]}, "retired": "old", "login": {"guesses": {"max": 5}}, "tools": null}`)
	for tool, want := range map[string]string{"deploy": "r", "old": "r", "search": ""} {
		wantEqual(t, deniedBy(decide(t, set, call(tool, ""))), want)
	}
	decision, err := set.Login(t.Context(), &LoginInput{Kind: "password", Address: "192.0.2.1"})
	must(t, err)
	wantEqual(t, []any{decision.Limits[0].Max, decision.Limits[0].Per}, []any{json.Number("5"), 10 * time.Second})
}

// The schemas promise that every field is present, even when nothing is known.
func TestInputMatchesThePublishedSchemas(t *testing.T) {
	var compare func(path string, properties map[string]any, object ast.Object)
	compare = func(path string, properties map[string]any, object ast.Object) {
		wantEqual(t, textsOf(ast.ArrayTerm(object.Keys()...)), slices.Sorted(maps.Keys(properties)))
		object.Foreach(func(key, value *ast.Term) {
			schema, _ := properties[textOf(key)].(map[string]any)
			if want, ok := schema["type"].(string); ok && ast.ValueName(value.Value) != strings.Replace(want, "integer", "number", 1) {
				t.Errorf("%s.%s is %v, want %s", path, textOf(key), value, want)
			}
			if nested, ok := schema["properties"].(map[string]any); ok {
				compare(path+"."+textOf(key), nested, value.Value.(ast.Object))
			}
		})
	}
	for _, s := range stages {
		e := &evaluation{stage: s, document: &document{clock: time.Now, inbound: &InboundInput{}}, input: ast.ObjectTerm()}
		must(t, e.convertAll())
		compare(s.name, s.input, e.input.Value.(ast.Object))
	}
}

func FuzzParseJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.50,"\u00e9",null,true]}`, `1e999999999`, `{"a"}`, `[1}`, `"\ud800"`, `1 2`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		term, err := parseJSON(text)
		if err != nil {
			return
		}
		want, err := ast.ValueFromReader(strings.NewReader(string(text)))
		if err != nil || !json.Valid(text) || want.Compare(term.Value) != 0 {
			t.Errorf("%q was read as %v, but OPA reads %v (%v)", text, term, want, err)
		}
	})
}
