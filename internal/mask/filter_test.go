package mask

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/policy"
)

func threadFilter(required bool) policy.Filter {
	return policy.Filter{
		Path: []string{"messages"}, Field: "t", Required: required,
		Keep: []json.RawMessage{[]byte(`"42"`), []byte(`9007199254740993`)},
	}
}

// rows spells out Y, a row to keep, and N, a row to remove.
var rows = strings.NewReplacer("Y", `{"t":"42"}`, "N", `{"t":"7"}`).Replace

func TestFilter(t *testing.T) {
	m := compile(t, usualMasks, threadFilter(false))
	for _, c := range [][2]string{
		{`[Y,N,Y]`, `[Y,Y]`},
		{`[N, N, Y, N, N]`, `[Y]`},
		{"[\n N,\n N\n]", "[\n \n]"},
		{`[]`, `[]`},
		{`["42",42,null,[Y],{},{"T":"42"},{"a":Y},{"t":["42"]},{"t":42},Y]`, `[Y]`},
		{`[{"\u0074":"\u00342"},{"t":9007199254740992},{"t":9007199254740993}]`, `[{"\u0074":"\u00342"},{"t":9007199254740993}]`},
		{`[{"t":"7","password":"a"},{"password":"SEKRET-1","t":"42"},{"t":"7","a":"SEKRET-2"}]`, `[{"password":"█","t":"42"}]`},
		{`[{"t":"42","messages":[N,Y]}]`, `[{"t":"42","messages":[Y]}]`},
		{`"[{\"t\":\"7\"}]"`, `"[]"`},
		{`"[1, 2]"`, `"[]"`},
		{`3`, `3`},
	} {
		data, kept := rows(`{"messages":`+c[0]+`,"other":[N]}`), rows(`{"messages":`+c[1]+`,"other":[N]}`)
		both := func(data string) string {
			return `{"content":[{"type":"text","text":` + quote(data) + `}],"structuredContent":` + data + `}`
		}
		got, err := m.Result("tools/call", []byte(both(data)))
		check(t, both(data), got, err, both(kept))
	}
}

func TestFilterInLooseText(t *testing.T) {
	m := compile(t, nil, threadFilter(true))
	for _, c := range [][2]string{
		{`{"messages":[{"t":"7","t":"42"},{"t":"42","t":"7"},Y],"messages":[N]}`, `{"messages":[Y],"messages":[]}`},
		{"Inbox:\n```\n{\"messages\":[N,Y]}\n```", "Inbox:\n```\n{\"messages\":[Y]}\n```"},
		{"{\"messages\":[N]}\n{\"messages\":[Y,N]}", "{\"messages\":[]}\n{\"messages\":[Y]}"},
		{`{"messages":[Y,{"text":"cut before its thread`, `{"messages":[Y`},
		{`{"body":` + quote(rows(`{"messages":[N,Y]}`)) + `}`, `{"body":` + quote(rows(`{"messages":[Y]}`)) + `}`},
	} {
		resource := func(text string) string { return `{"contents":[{"uri":"x://inbox","text":` + quote(rows(text)) + `}]}` }
		got, err := m.Result("resources/read", []byte(resource(c[0])))
		check(t, resource(c[0]), got, err, resource(c[1]))
	}
}

func TestEveryFilterMustKeepAnElement(t *testing.T) {
	open := policy.Filter{Path: []string{"*"}, Field: "open", Keep: []json.RawMessage{[]byte(`true`)}}
	m := compile(t, nil, threadFilter(false), open)
	in := rows(`{"code":1,"data":{"messages":[Y,{"t":"42","open":true},{"t":"7","open":true}]}}`)
	got, err := m.Error([]byte(in))
	check(t, in, got, err, `{"code":1,"data":{"messages":[{"t":"42","open":true}]}}`)
	got, err = m.Value([]byte(in))
	check(t, in, got, err, "")
}

func TestRequiredFilter(t *testing.T) {
	const refused = "refused"
	m := compile(t, nil, threadFilter(true))
	listed := `{"type":"text","text":` + quote(rows(`{"messages":[Y]}`)) + `}`
	for _, c := range []struct{ name, method, in, want string }{
		{"present", "tools/call", `{"content":[` + listed + `]}`, ""},
		{"null is an empty list", "tools/call", `{"structuredContent":{"messages":null}}`, ""},
		{"renamed", "tools/call", textResult(rows(`{"items":[N]}`)), refused},
		{"not a list", "tools/call", `{"structuredContent":{"messages":{"1":N}}}`, refused},
		{"prose only", "tools/call", textResult("thread 7: hello"), refused},
		{"empty", "resources/read", `{"contents":[]}`, refused},
		{"unknown method", "app/inbox", `{"items":[N]}`, refused},
		{"only the text has it", "tools/call", `{"content":[` + listed + `],"structuredContent":{"items":[N]}}`, refused},
		{"only structuredContent has it", "tools/call",
			`{"content":[{"type":"text","text":"thread 7: hello"}],"structuredContent":{"messages":[N,Y]}}`,
			`{"content":[{"type":"text","text":"█"}],"structuredContent":{"messages":[Y]}}`},
		{"a failure is passed on", "tools/call", `{"content":[{"type":"text","text":"Error: offline"}],"isError":true}`, ""},
		{"and still filtered", "tools/call", `{"isError":true,"structuredContent":{"messages":[N]}}`, `{"isError":true,"structuredContent":{"messages":[]}}`},
		{"isError in the data is no failure", "tools/call", `{"structuredContent":{"isError":true,"items":[N]}}`, refused},
		{"a question", "tools/call", `{"resultType":"input_required","requestState":"a"}`, ""},
		{"a listing", "tools/list", `{"tools":[]}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := m.Result(c.method, []byte(rows(c.in)))
			if c.want != refused {
				check(t, rows(c.in), got, err, rows(c.want))
			} else if _, missing := errors.AsType[*MissingPathError](err); !missing || got != nil || !strings.Contains(err.Error(), "messages") {
				t.Errorf("got %s, %v", got, err)
			}
		})
	}
}
