package schema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	const nested = `{"properties":{"rows":{"items":{"$ref":"#/$defs/row"}},"env":{"type":"object"}},"$defs":{"row":{"anyOf":[{"properties":{"task":{}}}]}}}`
	for _, c := range []struct{ schema, good, bad, says string }{
		{`{"required":["a"]}`, `{"a":1}`, `{}`, "missing property"},
		{`{"properties":{"a":{"maximum":9007199254740992}}}`, `{"a":9007199254740992}`, `{"a":9007199254740993}`, "maximum"},
		{`{"properties":{"a":{"items":[{"type":"string"}]}}}`, `{"a":["x",1]}`, `{"a":[1]}`, "want string"},
		{`{"properties":{"a":{"type":"string","format":"uri","pattern":"^(?!x)"}}}`, `{"a":"x y"}`, `{"a":1}`, "want string"},
		{nested, `{"rows":[{"task":1}]}`, `{"rows":[{"tas\u212a":1}]}`, "only in case"},
		{nested, `{"env":{"path":1,"PATH":2}}`, `{"path":1,"PATH":2}`, "only in case"},
	} {
		s, err := Compile([]byte(c.schema))
		if err != nil {
			t.Fatal(err)
		}
		if err := s.Check([]byte(c.good)); err != nil {
			t.Errorf("%s: %v", c.good, err)
		}
		if err := s.Check([]byte(c.bad)); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: %v", c.bad, err)
		}
	}
}

func TestAReferenceIsNeverFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	for _, schema := range []string{fmt.Sprintf(`{"$ref":%q}`, server.URL), fmt.Sprintf(`{"$schema":%q}`, server.URL), `{"$ref":"file:schema.go"}`} {
		if _, err := Compile([]byte(schema)); err == nil {
			t.Errorf("%s compiled", schema)
		}
	}
}
