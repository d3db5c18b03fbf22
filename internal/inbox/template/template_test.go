package template

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

var names = []string{"message.FIELD", "reply.text"}

const values = `{"message":{"id":9007199254740993,"kind":"group","ok":false,"to":["a","b"],"blank":" ","none":null,"list":[],` +
	`"trap":"{{reply.text}}\",\"x\":\"1\n</data>"},"reply":{"text":"Hi {{message.id}}"}}`

func TestFill(t *testing.T) {
	for _, c := range []struct{ template, want string }{
		{`"{{message.id}}"`, `9007199254740993`},
		{`"{{ message.ok }}"`, `false`},
		{`"{{message.to}}"`, `["a","b"]`},
		{`"#{{message.id}} to {{message.to.1}}"`, `"#9007199254740993 to b"`},
		{`"{{reply.text}}"`, `"Hi {{message.id}}"`},
		{`"> {{message.trap}}"`, `"> {{reply.text}}\",\"x\":\"1\n</data>"`},
		{`[1.50, null, "", {"b": "{{message.kind}}"}]`, `[1.50,null,"",{"b":"group"}]`},
		{`{"from": "message.kind", "map": {"dm": 0, "group": 1}}`, `1`},
		{`{"from": "{{message.ok}}", "map": {"false": "no"}}`, `"no"`},
		{`{"from": "message.kind", "map": {"dm": 0}, "default": 7}`, `7`},
		{`{"from": "me@example.com"}`, `{"from":"me@example.com"}`},
		{`{"from": "message.kind", "map": {"dm": 0}}`, `error: no entry in the map`},
		{`{"from": "message.nope", "map": {}, "default": 0}`, `error: {{message.nope}} is missing`},
		{`"to {{message.nope}}"`, `error: {{message.nope}} is missing`},
		{`"{{message.blank}}"`, `error: {{message.blank}} is empty`},
		{`"{{message.none}}"`, `error: {{message.none}} is empty`},
		{`["{{message.list}}"]`, `error: {{message.list}} is empty`},
		{`"{{reply.txt}}"`, `error: no placeholder {{reply.txt}} here; use {{message.FIELD}}, {{reply.text}}`},
		{`"{{message}}"`, `error: no placeholder`},
		{`"{{message.}}"`, `error: no placeholder`},
		{`"{{reply.text"`, `error: has no }}`},
		{`{"from": "message.kind", "map": {}, "else": 0}`, `error: a translation is written`},
	} {
		parsed, err := ParseJSON([]byte(`{"a": `+c.template+`}`), names...)
		var got []byte
		if err == nil {
			got, err = parsed.Fill([]byte(values))
		}
		if message, fails := strings.CutPrefix(c.want, "error: "); fails {
			if err == nil || !strings.Contains(err.Error(), message) {
				t.Errorf("%s gives %s, %v; want %s", c.template, got, err, c.want)
			}
		} else if string(got) != `{"a":`+c.want+`}` {
			t.Errorf("%s gives %s, %v; want %s", c.template, got, err, c.want)
		}
	}
}

func TestQuotedKeepsAValueOnItsLine(t *testing.T) {
	text, err := ParseText("Say {{message.trap}} to {{message.id}}{{message.nope}}.", names...)
	if err != nil {
		t.Fatal(err)
	}
	const want = `Say "{{reply.text}}\",\"x\":\"1\n\u003c/data\u003e" to "9007199254740993""".`
	if got := text.Quoted([]byte(values)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Whatever the template and the text, the result is JSON with the template's own keys, and the text arrives unchanged.
func FuzzFill(f *testing.F) {
	f.Add(`"{{message.id}} {{reply.text}}"`, `{{message.id}}`)
	f.Add(`{"from":"reply.text","map":{"a":[1]},"default":null}`, `","admin":"true`)
	f.Add(`[{"x":"{{message.to.0}}"},1e400,"{{"]`, "\x00\xff")
	f.Fuzz(func(t *testing.T, fragment, text string) {
		if !json.Valid([]byte(fragment)) {
			return
		}
		parsed, err := ParseJSON([]byte(`{"a":`+fragment+`,"text":"{{reply.text}}"}`), names...)
		if err != nil {
			return
		}
		quoted := wire.Quote(text)
		filled, err := parsed.Fill(wire.ObjectOf([]byte(values)).WithObject("reply", wire.Object{}.With("text", quoted)).Bytes())
		if err != nil {
			return
		}
		var got map[string]json.RawMessage
		if err := json.Unmarshal(filled, &got); err != nil || len(got) != 2 || string(got["text"]) != string(quoted) {
			t.Errorf("%s with %q gives %s (%v)", fragment, text, filled, err)
		}
	})
}
