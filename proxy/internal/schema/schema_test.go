package schema

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

// verdicts checks that the good arguments pass unchanged, and that the bad ones are refused for the given cause.
func verdicts(t *testing.T, s *Schema, good, bad, says string) {
	t.Helper()
	if got, err := s.Check([]byte(good), nil); err != nil || string(got) != good {
		t.Errorf("%.200s became %.200s: %v", good, got, err)
	}
	if _, err := s.Check([]byte(bad), nil); err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("%.200s: %v, want %q", bad, err, says)
	}
}

func TestCheck(t *testing.T) {
	const nested = `{"properties":{"rows":{"items":{"$ref":"#/$defs/row"}},"env":{"type":"object"}},"$defs":{"row":{"anyOf":[{"properties":{"task":{}}}]}}}`
	for _, c := range []struct{ schema, good, bad, says string }{
		{`{"required":["a"]}`, `{"a":1}`, `{}`, "missing property"},
		{`{"properties":{"a":{"maximum":9007199254740992}}}`, `{"a":9007199254740992}`, `{"a":9007199254740993}`, "maximum"},
		{`{"properties":{"a":{"type":"string","format":"uri"}}}`, `{"a":"x y"}`, `{"a":1}`, "want string"},
		{nested, `{"rows":[{"task":1}]}`, `{"rows":[{"tas\u212a":1}]}`, "only in case"},
		{nested, `{"env":{"path":1,"PATH":2}}`, `{"path":1,"PATH":2}`, "only in case"},
	} {
		verdicts(t, Compile([]byte(c.schema)), c.good, c.bad, c.says)
	}
}

// Each schema, and each value, is that of the argument "a".
func ofA(schema string) *Schema {
	return Compile([]byte(`{"properties":{"a":` + schema + `,"n":{"type":"integer"}}}`))
}
func a(value string) string { return `{"a":` + value + `}` }

var dialects = []struct{ schema, good, bad, says string }{
	{`{"minimum":0,"exclusiveMinimum":true}`, `1`, `0`, "exclusiveMinimum"},
	{`{"maximum":5,"exclusiveMaximum":false}`, `5`, `6`, "maximum"},
	{`{"properties":{"x":{"type":"string","required":false},"y":{"required":true}}}`, `{"y":1}`, `{"x":""}`, "missing property 'y'"},
	{`{"type":"object","properties":[],"required":[]}`, `{"x":1}`, `1`, "want object"},
	{`{"type":"array","items":[],"enum":null,"required":null}`, `[1]`, `1`, "want array"},
	{`{"items":[{"type":"string"}],"additionalItems":false}`, `["x"]`, `["x",1]`, "false schema"},
	{`{"type":"STRING"}`, `"x"`, `1`, "want string"},
	{`{"type":["string","any"],"minimum":2}`, `2`, `1`, "minimum"},
	{`{"type":"string","enum":["x"],"nullable":true}`, `null`, `"y"`, "must be 'x'"},
	{`{"type":"string","enum":["x",null]}`, `null`, `"y"`, "must be one of"},
	{`{"$ref":"#/properties/n","x-nullable":true}`, `null`, `true`, "want integer"},
	{`{"type":"string","default":null}`, `null`, `1`, "want string"},
	{`{"properties":{"id":{"readOnly":true},"kind":{"default":"png"},"x":{}},"required":["id","kind","x","x"]}`, `{"x":1}`, `{}`, "missing property 'x'"},
	{`{"oneOf":[{"type":"object"},{"required":["x"],"type":"object"}],"discriminator":{"propertyName":"x"}}`, `{"x":1}`, `1`, "want object"},
	{`{"dependencies":{"x":["y"],"y":"z","z":{"required":["w"]}}}`, `{"z":1,"w":1}`, `{"y":1}`, "missing property 'z'"},
	{`{"$id":"#/properties/a","items":{"$ref":"#item"},"definitions":{"i":{"$id":"#item","type":"null"}}}`, `[null]`, `[1]`, "want null"},
	{`{"$id":"Tree","type":"array","items":{"$ref":"Tree"}}`, `[[]]`, `[[1]]`, "want array"},
	{`{"$id":"urn:part","items":{"$ref":"#/properties/n"}}`, `[1]`, `[true]`, "want integer"},
	{`{"$ref":"#/properties/a/components/a~1b%20c","components":{"a/b c":{"type":"null"}}}`, `null`, `1`, "want null"},
	{`{"$dynamicAnchor":"t","type":"array","items":{"$dynamicRef":"#t"}}`, `[[]]`, `[[1]]`, "want array"},
}

func TestOlderDraftsAndOpenAPI(t *testing.T) {
	for _, c := range dialects {
		s := ofA(c.schema)
		if verdicts(t, s, a(c.good), a(c.bad), c.says); s.Flaws != nil {
			t.Errorf("%s: %q", c.schema, s.Flaws)
		}
	}
	const siblings = `"properties":{"a":{"$ref":"#/definitions/n","maximum":1}},"definitions":{"n":{"type":"number"}}}`
	verdicts(t, Compile([]byte(`{"$schema":"http://json-schema.org/draft-07/schema#",`+siblings)), a("2"), a("true"), "want number")
	verdicts(t, Compile([]byte(`{`+siblings)), a("1"), a("2"), "maximum")
}

var flawed = []struct{ schema, good, bad, says string }{
	{`{"$ref":"#/$defs/gone","type":"string"}`, `"x"`, `1`, "want string"},
	{`{"$ref":"#/properties/a","type":"string"}`, `"x"`, `1`, "want string"},
	{`{"anyOf":[{"type":"null"}],"maxLength":1}`, `{}`, `"xx"`, "maxLength"},
	{`{"type":"file","maxLength":1}`, `"x"`, `"xx"`, "maxLength"},
	{`{"type":"string","minLength":"3","maxLength":-1,"pattern":"(","enum":[],"anyOf":[]}`, `"x"`, `1`, "want string"},
	{`{"type":"number","multipleOf":0,"minimum":"5"}`, `1`, `true`, "want number"},
	{`{"type":"integer","enum":["1"],"maxLength":1}`, `1`, `"22"`, "maxLength"},
	{`{"properties":{"x":"string","y":{"type":"null"}},"additionalProperties":false}`, `{"x":1}`, `{"z":1}`, "additional"},
	{`{"properties":["x"],"additionalProperties":false,"required":["x"]}`, `{"x":1}`, `{}`, "missing"},
	{`{"patternProperties":{"(":{}},"additionalProperties":false,"type":"object"}`, `{"x":1}`, `1`, "want object"},
	{`{"properties":{"x":{}},"additionalProperties":false,"required":["y","x"]}`, `{"x":1}`, `{}`, "missing property 'x'"},
	{`{"allOf":[{"$ref":"#/gone"}],"unevaluatedProperties":false,"type":"object"}`, `{"x":1}`, `1`, "want object"},
	{`{"properties":{"x":{"type":"file"}},"unevaluatedProperties":false}`, `{"x":1}`, `{"y":1}`, "false schema"},
	// A part that is not checked matches everything, which must not turn into a refusal.
	{`{"not":{"pattern":"("},"type":"string"}`, `"x"`, `1`, "want string"},
	{`{"not":{"$ref":"#/properties/a/$defs/x"},"type":"array","$defs":{"x":{"items":{"$ref":"#/gone"}}}}`, `[1]`, `1`, "want array"},
	{`{"oneOf":[{"type":"string","pattern":"("},{"type":"string"}]}`, `"x"`, `1`, "want string"},
	{`{"if":{"type":"string","pattern":"("},"then":{"maxLength":1},"else":{"minLength":3,"minimum":3}}`, `"xxx"`, `1`, "minimum"},
	{`{"contains":{"type":"file"},"maxContains":1}`, `[1,2]`, `[]`, "contains"},
}

func TestAFlawCostsOnlyItsOwnCheck(t *testing.T) {
	for _, c := range flawed {
		s := ofA(c.schema)
		verdicts(t, s, a(c.good), a(c.bad), c.says)
		verdicts(t, s, `{"n":1}`, `{"n":true}`, "want integer")
		if len(s.Flaws) == 0 || !strings.HasPrefix(s.Flaws[0], "#/properties/a/") {
			t.Errorf("%s has the flaws %q", c.schema, s.Flaws)
		}
	}
	for _, whole := range []string{``, `null`, `[]`, `"object"`, `{"type":"string"}`, `{"$ref":"#"}`, `{"$schema":7}`} {
		verdicts(t, Compile([]byte(whole)), `{"x":1}`, `{"x":1,"X":2}`, "only in case")
	}
}

func TestAReferenceIsNeverFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	for _, keyword := range []string{fmt.Sprintf(`"$ref":%q`, server.URL), fmt.Sprintf(`"$schema":%q`, server.URL), `"$ref":"file:schema.go"`} {
		verdicts(t, Compile([]byte(`{"required":["a"],`+keyword+`}`)), a("1"), `{}`, "missing")
	}
}

func TestPatternsAreECMAScripts(t *testing.T) {
	for _, c := range []struct{ pattern, matches, differs string }{
		{`^\s+$`, " \v\u00a0\u3000\ufeff", "\u0085"},
		{`^\S+$`, "a\u200b", "a\u00a0b"},
		{`^[^\s]+[\s,]$`, "a\u2003", "\u2003,"},
		{`^[\S ]+$`, "a 😀", "a\u00a0"},
		{`^[\s\S]$`, "\u2028", "ab"},
		{`^[\s-x]+$`, "-x\u00a0", "w"},
		{`^[.]a.$`, ".a😀", ".a\r"},
		{`^\\s\[.$`, `\s[x`, "\\s[\u2028"},
		{`^[\u4e00-\u9fa5]+$`, "中文", "u4e00"},
		{`^\uD83D\uDE00\u{1F601}$`, "😀😁", "😀"},
		{`^[^]+$`, "a\n", ""},
		{`^\d\w$`, "1a", "١a"},
		{`^(?!\.)(?!.*\.\.)[\w.\-\_]+$`, "a.b-_", "a..b"},
		{`^(?=.*\d)(?=.*[A-Z]).{4,}$`, "aB3d", "abcd"},
		{`(?<!un)safe$`, "safe", "unsafe"},
		{`^(?<q>['"]).*\k<q>$`, `"a"`, `"a'`},
		{`^(?!x)a$`, "a", "a\n"},
		{`^\p{Script=Greek}\p{L}$`, "αé", "aé"},
		{`^a{1001}$`, strings.Repeat("a", 1001), "a"},
		{`(?is)\A(?P<n>a).[[:digit:].]\z`, "A\n1", "A\nx"}, // as other languages write them
	} {
		text := func(s string) string { return a(string(wire.Quote(s))) }
		verdicts(t, ofA(fmt.Sprintf(`{"pattern":%s}`, wire.Quote(c.pattern))), text(c.matches), text(c.differs), "does not match")
		verdicts(t, ofA(fmt.Sprintf(`{"not":{"pattern":%s}}`, wire.Quote(c.pattern))), text(c.differs), text(c.matches), "not")
	}
}

// Unbounded, each of these strings would take years.
func TestBacktrackingGivesUpAndLeavesTheOtherChecks(t *testing.T) {
	s := ofA(`{"items":{"maxLength":80,"not":{"pattern":"^(?!x)(a|aa|a?)+\\1$"}}}`)
	slow := strings.Repeat(`"`+strings.Repeat("a", 70)+`!",`, 5000)
	verdicts(t, s, a(`[`+slow+`"b"]`), a(`[`+slow+`"`+strings.Repeat("b", 81)+`"]`), "maxLength")
	verdicts(t, s, a(`["b"]`), a(`["aa"]`), "not")
}

func TestStringsAreConvertedWhereTheSchemaLeavesNoDoubt(t *testing.T) {
	const variants = `{"oneOf":[{"properties":{"kind":{"const":"text"},"v":{"type":"string"}}},{"properties":{"kind":{"const":"count"},"v":{"type":"integer"}}}]}`
	for _, c := range []struct{ schema, given, want string }{
		{`{"type":"integer"}`, `"9007199254740993"`, `9007199254740993`},
		{`{"type":"number"}`, `"-1.50"`, `-1.50`},
		{`{"type":"boolean"}`, `"false"`, `false`},
		{`{"enum":[1,2]}`, `"2"`, `2`},
		{`{"anyOf":[{"type":"integer"},{"type":"null"}]}`, `"null"`, `null`},
		{`{"anyOf":[{"not":{}},{"$ref":"#/properties/n"}]}`, `"1"`, `1`},
		{`{"type":"integer","nullable":true}`, `"1"`, `1`},
		{`{"items":{"type":"number"}}`, `[1.0,"2",1e2]`, `[1.0,2,1e2]`},
		{`{"type":"array","items":{"type":"boolean"}}`, `"[\n\"true\", false]"`, `[true,false]`},
		{`{"type":"object","additionalProperties":{"type":"integer"},"properties":{"s":{}}}`, `{"s":"\u0031","x":"1"}`, `{"s":"\u0031","x":1}`},
		{variants, `{"kind":"count","v":"1"}`, `{"kind":"count","v":1}`},
		{variants, `{"kind":"text","v":"1"}`, `{"kind":"text","v":"1"}`},
		{`{"type":["string","integer"]}`, `"1"`, `"1"`},
		{`{"anyOf":[{"type":"integer"},{}]}`, `"1"`, `"1"`},
		{`{"description":"anything"}`, `"1"`, `"1"`},
		{`{"type":"file"}`, `"1"`, `"1"`},

		{`{"anyOf":[{"type":"integer"},{"const":"all"}]}`, `"1"`, ``},
		{`{"type":"integer","maximum":5}`, `"6"`, ``},
		{`{"type":"integer"}`, `"1.5"`, ``},
		{`{"type":"integer"}`, `"007"`, ``},
		{`{"type":"integer"}`, `""`, ``},
		{`{"type":"number"}`, `"1,000"`, ``},
		{`{"type":"number"}`, `"1e999999"`, ``},
		{`{"type":"boolean"}`, `"1"`, ``},
		{`{"type":"boolean"}`, `"no"`, ``},
		{`{"type":"string"}`, `1`, ``},
		{`{"type":"object"}`, `"{\"x\":1,\"x\":2}"`, ``},
		{`{"type":"object"}`, `"{\"x\":\"\\ud800\"}"`, ``},
		{`{"type":"object"}`, `"{} {}"`, ``},
		{`{"type":"object","properties":{"path":{}}}`, `"{\"PATH\":1}"`, ``},
		{`{"type":"array"}`, `"` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `"`, ``},
	} {
		// The other argument always needs converting, and so shows what is left alone.
		got, err := ofA(c.schema).Check([]byte(`{"n":"7","a":`+c.given+`}`), nil)
		if c.want == "" && err == nil || c.want != "" && (err != nil || string(got) != `{"n":7,"a":`+c.want+`}`) {
			t.Errorf("%s under %s became %s (%v), want %q", c.given, c.schema, got, err, c.want)
		}
	}
}

func TestOnlyNamedUnknownKeysAreDropped(t *testing.T) {
	s := Compile([]byte(`{"$ref":"#/$defs/in","$defs":{"in":{"properties":{"sessionId":{},"rows":{}},"additionalProperties":false}}}`))
	droppable := []string{"toolCallId", "sessionId"}
	got, err := s.Check([]byte(`{"toolCallId":"c","sessionId":1.0,"rows":{"toolCallId":1}}`), droppable)
	if want := `{"sessionId":1.0,"rows":{"toolCallId":1}}`; err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
	if _, err := s.Check([]byte(`{"other":1}`), droppable); err == nil {
		t.Error("a key that is not named passed")
	}
	verdicts(t, s, `{}`, `{"toolCallId":"c"}`, "toolCallId")
}

// A repaired schema must compile, and what a check returns must pass again as it is.
func FuzzCheck(f *testing.F) {
	for _, c := range slices.Concat(dialects, flawed) {
		f.Add(`{"properties":{"a":`+c.schema+`}}`, a(c.good))
		f.Add(c.schema, a(string(wire.Quote(c.bad))))
	}
	f.Fuzz(func(t *testing.T, schema, arguments string) {
		request, malformed := wire.ParseRequest([]byte(`{"jsonrpc":"2.0","method":"m","params":` + arguments + `}`))
		if !json.Valid([]byte(schema)) || !wire.WithinBounds([]byte(schema)) || malformed != nil || !wire.IsObject(request.Params) {
			return
		}
		s := Compile([]byte(schema))
		if len(s.Flaws) > 0 && s.Flaws[0][0] != '#' {
			t.Fatal(s.Flaws)
		}
		if checked, err := s.Check(request.Params, nil); err == nil && s.timed == nil {
			if again, err := s.Check(checked, nil); err != nil || string(again) != string(checked) {
				t.Fatalf("%s became %s, and then %s: %v", arguments, checked, again, err)
			}
		}
	})
}
