package nats

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

var payloads = []struct {
	data           string
	limit          int
	encoding, want string
}{
	{`{"n": 9007199254740993}` + "\n", 99, "", `{"n": 9007199254740993}`},
	{`null`, 99, "", `null`},
	{``, 99, "text", `""`},
	{`12 apples`, 99, "text", `"12 apples"`},
	{`{"a":1,"a":2}`, 99, "text", `"{\"a\":1,\"a\":2}"`},
	{`[1e9999]`, 99, "text", `"[1e9999]"`},
	{strings.Repeat("[", 33) + strings.Repeat("]", 33), 99, "text", `"` + strings.Repeat("[", 33) + strings.Repeat("]", 33) + `"`},
	{"\xff\xfe", 99, "base64", `"//4="`},
	{"a\x00b", 99, "base64", `"YQBi"`},

	{`{"a":[1,{"b":2}],"password":"hunter2"}`, 33, "", `{"a":[1,{"b":2}]}`},
	{`{"a":[1,{"b":2,"c":3}]}`, 16, "", `{"a":[1,{"b":2}]}`},
	{`"one long string"`, 12, "text", `"\"one long"`},
	{"{}\n{}\n{\"a\":1}\n", 9, "text", `"{}\n{}"`},
	{"the key ghp_0123456789", 15, "text", `"the key"`},
	{"ééé", 5, "text", `"éé"`},
	{"\xff\xfe\xfd\xfc", 2, "base64", `"//4="`},
}

func TestPayloads(t *testing.T) {
	for _, p := range payloads {
		m := newMessage("s", []byte(p.data), p.limit)
		if m.Encoding != p.encoding || string(m.Payload) != p.want || m.Size != len(p.data) || m.Truncated != (len(p.data) > p.limit) {
			t.Errorf("%q within %d: got %+v", p.data, p.limit, m)
		}
	}
}

// Whatever is published, the answer can be read and keeps to its size.
func FuzzPayload(f *testing.F) {
	for _, p := range payloads {
		f.Add([]byte(p.data), uint8(p.limit))
	}
	f.Fuzz(func(t *testing.T, data []byte, limit uint8) {
		m := newMessage("s", data, int(limit))
		if _, err := wire.ParseAnswer([]byte(`{"jsonrpc":"2.0","id":1,"result":{"payload":` + string(m.Payload) + `}}`)); err != nil {
			t.Errorf("%s: %v", m.Payload, err)
		}
		if m.Encoding == "" && len(m.Payload) > int(limit)+maxDepth || m.Encoding == "text" && len(wire.Text(m.Payload)) > int(limit) {
			t.Errorf("%s is over %d bytes", m.Payload, limit)
		}
	})
}
