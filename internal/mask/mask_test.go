package mask

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/policy"
)

// In these tests' wanted texts, █ stands for the placeholder.
func expand(s string) string { return strings.ReplaceAll(s, "█", Placeholder) }

func quote(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s)
	return string(quoted)
}

func textResult(text string) string {
	return `{"content":[{"type":"text","text":` + quote(text) + `}]}`
}

func path(steps ...string) policy.Mask { return policy.Mask{Path: steps} }

var usualMasks = []policy.Mask{
	{Pattern: `\bSEKRET-[0-9a-f]+`},
	{Pattern: `pw=(?P<secret>\S+)`},
	{Key: `(?i)(password|token|credentials)$`},
	path("customers", "*", "iban"),
}

func compile(t testing.TB, masks []policy.Mask, filters ...policy.Filter) *Masker {
	t.Helper()
	m, err := NewCompiler(nil).Compile(masks, filters)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// check compares an output with what is wanted; an empty want means no change.
func check(t *testing.T, in string, got []byte, err error, want string) {
	t.Helper()
	if want == "" {
		want = in
	}
	if want = expand(want); err != nil || string(got) != want {
		t.Errorf("\n  in %s\n got %s (error: %v)\nwant %s", in, got, err, want)
	}
}

var valueCases = []struct{ name, in, want string }{
	{"digits, order and spelling", `{ "z":9007199254740993, "a":"caf\u00e9 \/ SEKRET-1 \ud83d\ude00", "n":1.50e+3 }`,
		`{ "z":9007199254740993, "a":"caf\u00e9 \/ █ \ud83d\ude00", "n":1.50e+3 }`},
	{"escaped secret", `["\ud83d\ude00 \u0053EKRET\u002dab!"]`, `["\ud83d\ude00 █!"]`},
	{"secret after an escaped newline", `["a\nSEKRET-1"]`, `["a\n█"]`},
	{"only the secret group", `["pw=abc def"]`, `["pw=█ def"]`},
	{"escaped key", `{"pass\u0077ord":"x"}`, `{"pass\u0077ord":"█"}`},
	{"key mask takes strings only", `{"token":"x","hasToken":true,"maxToken":5,"password":null,"myPassword":""}`,
		`{"token":"█","hasToken":true,"maxToken":5,"password":null,"myPassword":""}`},
	{"key mask reaches down", `{"credentials":{"a":["x",1],"b":{"c":"y"}},"d":"z"}`,
		`{"credentials":{"a":["█",1],"b":{"c":"█"}},"d":"z"}`},
	{"path at any depth", `{"x":[{"customers":[{"iban":"a","name":"b"}]}],"iban":"c"}`,
		`{"x":[{"customers":[{"iban":"█","name":"b"}]}],"iban":"c"}`},
	{"star is a key too", `{"customers":{"7":{"iban":12}}}`, `{"customers":{"7":{"iban":"█"}}}`},
	{"star is exactly one step", `{"customers":{"iban":"a","x":{"y":{"iban":"b"}}}}`, ""},
	{"path keeps shape", `{"customers":[{"iban":{"a":[1,true,"x",null,"",[],{}]}}]}`,
		`{"customers":[{"iban":{"a":["█","█","█",null,"",[],{}]}}]}`},
	{"path goes on into text", `{"customers":"[{\"iban\":5}]"}`, `{"customers":"[{\"iban\":\"█\"}]"}`},
	{"secrets in keys stay distinct", `{"SEKRET-1":1,"SEKRET-2":2,"[postern:redacted]":3,"a":{"SEKRET-3":4}}`,
		`{"█":1,"█#2":2,"█#3":3,"a":{"█":4}}`},
	{"protocol names mean nothing in data", `{"type":"image","data":"SEKRET-1","nextCursor":"SEKRET-2"}`,
		`{"type":"image","data":"█","nextCursor":"█"}`},
	{"a string alone", ` "SEKRET-1" `, ` "█" `},
}

func TestValue(t *testing.T) {
	m := compile(t, usualMasks)
	for _, c := range valueCases {
		t.Run(c.name, func(t *testing.T) {
			got, err := m.Value([]byte(c.in))
			check(t, c.in, got, err, c.want)
			if !jsontext.Value(got).IsValid() {
				t.Errorf("not strict JSON: %s", got)
			}
		})
	}
}

var textCases = []struct{ name, in, want string }{
	{"compact", `{"customers":[{"iban":"a"},{"iban":7}]}`, `{"customers":[{"iban":"█"},{"iban":"█"}]}`},
	{"pretty, with CRLF and a BOM", "\ufeff{\r\n  \"password\" :\r\n \"a\"\r\n}", "\ufeff{\r\n  \"password\" :\r\n \"█\"\r\n}"},
	{"repeated keys", `{"password":"a","password":"b"}`, `{"password":"█","password":"█"}`},
	{"lines", "{\"password\":\"a\"}\n{\"password\":\"b\"}\n", "{\"password\":\"█\"}\n{\"password\":\"█\"}\n"},
	{"code fence", "Found [2]:\n```json\n{\"customers\":[{\"iban\":\"a\"}]}\n```", "Found [2]:\n```json\n{\"customers\":[{\"iban\":\"█\"}]}\n```"},
	{"after a stray quote", `5" disk: {"customers":[{"iban":"a"}]}`, `5" disk: {"customers":[{"iban":"█"}]}`},
	{"after a stray list", `for ["x: {"customers":[{"iban":"a"}]}`, `for ["x: {"customers":[{"iban":"█"}]}`},
	{"in text again", `{"body":"{\"password\":\"a\",\"b\":\"c\"}"}`, `{"body":"{\"password\":\"█\",\"b\":\"c\"}"}`},
	{"encoded twice", `got "{\"password\":\"a\"}"`, `got "{\"password\":\"█\"}"`},
	{"escaped secret", `{"a":"\u0053EKRET-1","b":"x\nSEKRET-2"}`, `{"a":"█","b":"x\n█"}`},
	{"a match ends with its string", `{"a":"pw=x\nb=y","c":1}`, `{"a":"pw=█\nb=y","c":1}`},
	{"also after prose", `pw=a {"a":"pw=x","c":1} and`, `pw=█ {"a":"pw=█","c":1} and`},
	{"but not in prose", `say "pw=x"y z`, `say "pw=█ z`},
	{"cut in a secret", `{"a":1,"password":"abc`, `{"a":1,"password":"█`},
	{"cut in nested text", `{"body":"{\"password\":\"abc\",\"b`, `{"body":"{\"password\":\"█\",\"b`},
	{"cut from the middle", "12\t  \"password\": \"a\",\n13\t  \"b\": \"c\"", "12\t  \"password\": \"█\",\n13\t  \"b\": \"c\""},
	{"comments and trailing commas", "{\"customers\":[{ // first\n\"n\":NaN,\"iban\":\"a\",},{\"iban\":\"b\"},]}",
		"{\"customers\":[{ // first\n\"n\":NaN,\"iban\":\"█\",},{\"iban\":\"█\"},]}"},
	{"code that reads a secret", `cfg = {"password": os.environ["PW"], "token": token}`, ""},
	{"a conditional", `type={hidden ? "password" : "text"}`, ""},
	{"a switch", `case "token": { return "word" }`, ""},
	{"prose", `The "password" field: see [1], {x} and "token".`, ""},
	{"terminal colours", `"a" ` + strings.Repeat("\x1b[0m{ ", 2*maxDepth), ""},
	{"many cut lines", strings.Repeat("{\"a\":\"cut\n", 2*maxDepth), ""},
}

func TestJSONInText(t *testing.T) {
	m := compile(t, usualMasks)
	for _, c := range textCases {
		t.Run(c.name, func(t *testing.T) {
			check(t, c.in, []byte(m.Text(c.in)), nil, c.want)
			if c.want != "" {
				c.want = textResult(c.want)
			}
			got, err := m.Result("tools/call", []byte(textResult(c.in)))
			check(t, textResult(c.in), got, err, c.want)
		})
	}
}

func TestNestingIsBoundedAndFailsClosed(t *testing.T) {
	m := compile(t, usualMasks)
	text := `{"password":"hunter2","note":"plain"}`
	for level := 1; level <= maxLevels+3; level++ {
		got := m.Text(text)
		if strings.Contains(got, "hunter2") || !json.Valid([]byte(got)) {
			t.Errorf("level %d: %s", level, got)
		}
		if kept := strings.Contains(got, "plain"); kept != (level <= maxLevels) {
			t.Errorf("level %d: plain text kept = %v", level, kept)
		}
		text = `{"in":` + quote(text) + `}`
	}

	deep := strings.Repeat("[", maxDepth+1) + `{"password":"hunter2"}` + strings.Repeat("]", maxDepth+1)
	if got := m.Text(deep); got != strings.Repeat("[", maxDepth)+Placeholder {
		t.Errorf("deep text ends in %s", got[maxDepth:])
	}
	if _, err := m.Value([]byte(deep)); err == nil {
		t.Error("deep JSON was accepted")
	}
}

func TestCleanInputIsReturnedWithoutAllocating(t *testing.T) {
	m := compile(t, usualMasks)
	in := []byte(textResult(`{"tasks":[{"title":"Write \"the\" docs","id":1}]}`))
	got, err := m.Result("tools/call", in)
	if err != nil || &got[0] != &in[0] || len(got) != len(in) {
		t.Fatalf("got a copy: %s, %v", got, err)
	}
	// The race detector makes pools drop some items, hence the slack.
	if n := testing.AllocsPerRun(200, func() { _, _ = m.Result("tools/call", in) }); n > 1 {
		t.Errorf("%v allocations", n)
	}
}

func TestLiterals(t *testing.T) {
	m, err := NewCompiler([]string{
		"Bearer tok/en+1=", "p@ss wörd!\n", `qu"o\te<1>`, "Basic dXNlcjpodW50ZXIy", "1", "true", "", "bad\xffbytes",
	}).Compile(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, echo := range []string{
		"Bearer tok/en+1=", "tok/en+1=", "tok%2Fen%2B1%3D", "tok/en%2b1%3d", "Bearer+tok%2Fen%2B1%3D",
		"p@ss wörd!", "p%40ss%20w%C3%B6rd!", "p%40ss+w%C3%B6rd%21", "cEBzcyB3w7ZyZCE",
		`qu"o\te<1>`, "dXNlcjpodW50ZXIy", "user:hunter2", "hunter2",
	} {
		if got := m.Text("1 true x" + echo + "."); got != expand("1 true x█.") {
			t.Errorf("%q became %q", echo, got)
		}
	}
	in := `{"a":"{\"b\":\"qu\\\"o\\\\te\\u003c1\\u003e\"}","hunter2":1}`
	got, err := m.Value([]byte(in))
	check(t, in, got, err, `{"a":"{\"b\":\"█\"}","█":1}`)
}

func TestOverlappingSecretsLeaveNothing(t *testing.T) {
	m := compile(t, []policy.Mask{{Pattern: `abcd`}, {Pattern: `cdef`}, {Pattern: `key=(?P<secret>\d+)|other`}})
	check(t, "", []byte(m.Text("x abcdef key=1 other")), nil, "x █ key=█ █")
}

func TestCompile(t *testing.T) {
	c := NewCompiler(nil)
	first, _ := c.Compile([]policy.Mask{path("a", "b")}, nil)
	if again, _ := c.Compile([]policy.Mask{path("a", "b")}, nil); again != first {
		t.Error("equal masks were compiled twice")
	}
	if other, _ := c.Compile([]policy.Mask{path("a"), path("b")}, nil); other == first {
		t.Error("different masks share a Masker")
	}
	for _, mask := range []policy.Mask{{}, {Pattern: "("}, {Key: "(?<=x)"}} {
		if _, err := c.Compile([]policy.Mask{mask}, nil); err == nil {
			t.Errorf("%+v was accepted", mask)
		}
	}
	for _, f := range []policy.Filter{{Field: "a"}, {Path: []string{"a"}, Keep: []json.RawMessage{[]byte(`{}`)}}} {
		if _, err := c.Compile(nil, []policy.Filter{f}); err == nil {
			t.Errorf("%+v was accepted", f)
		}
	}
}
