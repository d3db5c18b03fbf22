package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/postern-mcp/postern/internal/budget"
)

func decoded(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

// checkSplit compares our splitter with the standard decoder, at every depth.
func checkSplit(t *testing.T, valid []byte) {
	rebuilt := valid
	if object, ok := ParseObject(valid); ok {
		for _, member := range object {
			checkSplit(t, member.Value)
		}
		rebuilt = object.Bytes()
	} else if valid[0] == '[' {
		for _, element := range Elements(valid) {
			checkSplit(t, element)
		}
		rebuilt = Array(Elements(valid))
	} else if IsString(valid) {
		rebuilt = Quote(Text(valid))
	}
	if !reflect.DeepEqual(decoded(t, rebuilt), decoded(t, valid)) {
		t.Fatalf("%q came back as %q", valid, rebuilt)
	}
}

// What parses must mean the same to the standard decoder, and survive being written again on one line.
func FuzzMessage(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a\\","arguments":{"\u0061":[1.10,"\"]}",null]}},"x":1}`,
		" {\r\n\"jsonrpc\" : \"2.0\" ,\"id\":\"a\",\"result\" :\n{ \"a\" : [ ] } } ",
		`{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"\ud83d"}}`,
		`{"jsonrpc":"2.0","method":"a","Method":"b"}`, `[{}]`, "\ufeff[{\"a\":1,\"a\":\"\xff\"}]", `{"id":1,`, `"a"`, `1e999999`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		GuessID(data)
		Batch(data)
		if answer, err := ParseAnswer(data); err == nil && !json.Valid(Append(nil, answer)) {
			t.Fatalf("%q was written as %q", data, Append(nil, answer))
		}
		message, refusal := ParseRequest(data)
		if refusal != nil {
			return
		}
		checkSplit(t, bytes.TrimSpace(data))
		written := Append(nil, message)
		var lenient struct {
			Method string
			Params json.RawMessage
		}
		if err := json.Unmarshal(written, &lenient); err != nil || bytes.ContainsAny(written, "\r\n") || lenient.Method != message.Method {
			t.Fatalf("%q was written as %q (%v)", data, written, err)
		}
		if message.Params != nil && !reflect.DeepEqual(decoded(t, lenient.Params), decoded(t, message.Params)) {
			t.Fatalf("the params of %q were written as %q", data, lenient.Params)
		}
		if _, refusal := ParseRequest(written); refusal != nil {
			t.Fatalf("%q was written as %q: %v", data, written, refusal)
		}
	})
}

func TestBoundsAreExact(t *testing.T) {
	wrap := func(value string) []byte {
		return []byte(`{"jsonrpc":"2.0","method":"a","params":{"a":` + value + `}}`)
	}
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, c := range [][2]string{
		{nested(62), nested(63)},
		{strings.Repeat("9", 100), strings.Repeat("9", 101)},
		{"1e-0999", "1e1000"},
		{`"` + strings.Repeat("[9", 200) + `"`, `{"b":1,"b":1}`},
	} {
		if _, err := ParseRequest(wrap(c[0])); err != nil {
			t.Errorf("%s: %v", c[0], err)
		}
		if _, err := ParseRequest(wrap(c[1])); err == nil {
			t.Errorf("%s was accepted", c[1])
		}
	}
}

func TestAnAnswerIsReadAsJavaScriptReadsIt(t *testing.T) {
	for result, want := range map[string]string{
		`{"text":"cut \ud83d","n":9007199254740993}`:    "{\"text\":\"cut \ufffd\",\"n\":9007199254740993}",
		"{\"text\":\"caf\xe9\"}":                        "{\"text\":\"caf\ufffd\"}",
		`{"a":{"first":1},"\u0061":{"n":1.10,"s":"<"}}`: `{"a":{"n":1.10,"s":"<"}}`,
		"{\"\xe9\":1,\"\xe8\":2}":                       "{\"\ufffd\":2}",
	} {
		for _, mark := range []string{"", "\ufeff"} {
			answer, err := ParseAnswer([]byte(mark + `{"jsonrpc":"2.0","id":1,"result":` + result + `}`))
			if err != nil || string(answer.Result) != want {
				t.Errorf("%q gave %s, %v", result, answer.Result, err)
			}
		}
	}
}

func TestOnlyADamagedResponseHasAnID(t *testing.T) {
	for data, want := range map[string]string{
		`{"jsonrpc":"2.0","id":7,"result":{"a":NaN}}`: "7",
		`{"result":5,"jsonrpc":"2.0","id":7}`:         "7",
		`{"id":7,"error":"a line of a log"}`:          "",
		`{"jsonrpc":"2.0","id":7,"method":5}`:         "",
		`id 7`:                                        "",
	} {
		if got := string(GuessID([]byte(data))); got != want {
			t.Errorf("%s gave %q", data, got)
		}
	}
}

func readEvents(stream io.Reader, limit int) (events []string, err error) {
	reader := NewEventReader(context.Background(), stream, limit)
	for {
		event, err := reader.Next()
		if err != nil {
			return events, err
		}
		events = append(events, event.Name+"|"+string(event.Data))
	}
}

func TestEventStreams(t *testing.T) {
	for stream, want := range map[string]string{
		"data: a\n\n": "|a",
		"\ufeffevent: x\r\ndata:a\r\ndata: b\r\n\r\n": "x|a\nb",
		": comment\r\rid: 1\r\rdata: a\r\rdata: cut":  "|a",
		"event: lost\n\ndata\n\n":                     "|",
	} {
		if events, err := readEvents(strings.NewReader(stream), 100); !errors.Is(err, io.EOF) || strings.Join(events, ",") != want {
			t.Errorf("%q gave %q, %v", stream, events, err)
		}
	}
	for _, stream := range []string{"data: " + strings.Repeat("a", 4097) + "\n", "data: " + strings.Repeat("a", 6000), strings.Repeat("data: aaaa\n", 1000)} {
		if _, err := readEvents(strings.NewReader(stream), 4096); !errors.Is(err, budget.ErrTooLarge) {
			t.Errorf("an event over the limit gave %v", err)
		}
	}
}

// Where a stream is cut into reads must not matter.
func FuzzEvents(f *testing.F) {
	f.Add([]byte("\ufeffevent: x\r\ndata:a\r\rdata: b\n\n: c\nretry: 5\nid: 7\n\ndata\r\n\r"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, _ := readEvents(bytes.NewReader(stream), len(stream)+1)
		byByte, _ := readEvents(iotest.OneByteReader(bytes.NewReader(stream)), len(stream)+1)
		if !reflect.DeepEqual(whole, byByte) {
			t.Fatalf("%q and %q", whole, byByte)
		}
	})
}

func FuzzHeader(f *testing.F) {
	for _, seed := range []string{"plain", " padded", "a\r\nX: b", "süd", "=?base64?YQ==?=", "=?base64?="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		DecodeHeader(text)
		value := EncodeHeader(text)
		if back, ok := DecodeHeader(value); !ok || back != text || strings.ContainsAny(value, "\r\n") {
			t.Fatalf("%q became %q and then %q", text, value, back)
		}
	})
}
