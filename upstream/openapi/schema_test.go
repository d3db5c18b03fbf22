package openapi

import (
	"fmt"
	"strings"
	"testing"
)

func withSchema(t *testing.T, schema string, named ...string) *fixture {
	t.Helper()
	return start(t, withBody(`application/json: {schema: `+schema+`}`, named...))
}

func (f *fixture) bodySchema() string {
	f.t.Helper()
	input := f.tools()["op"].Get("inputSchema")
	compile(f.t, input)
	return string(f.tools()["op"].Object("inputSchema").Object("properties").Get("body"))
}

func TestSchemasBecomeValid202012(t *testing.T) {
	for written, want := range map[string]string{
		`{type: string, nullable: true, enum: [a, a, 1, true], example: x, x-go: y}`:                `{"type":["string","null"],"enum":["a","1","true",null]}`,
		`{type: integer, enum: ["1", 9007199254740993], default: 9007199254740993}`:                 `{"type":"integer","enum":[1,9007199254740993],"default":9007199254740993}`,
		`{type: integer, enum: [low], default: none, maxLength: -1, multipleOf: 0}`:                 `{"type":"integer"}`,
		`{minimum: 0, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false}`:                 `{"exclusiveMinimum":0,"maximum":9}`,
		`{type: [string, null], const: a}`:                                                          `{"type":["string","null"],"enum":["a",null]}`,
		`{anyOf: [{type: string}, {type: "null"}]}`:                                                 `{"type":["string","null"]}`,
		`{oneOf: [{type: integer}, {type: number}]}`:                                                `{"anyOf":[{"type":"integer"},{"type":"number"}]}`,
		`{type: Array, items: 5, required: true, properties: []}`:                                   `{"type":"array","items":{}}`,
		`{items: [{type: string}]}`:                                                                 `{"prefixItems":[{"type":"string"}]}`,
		`{type: int, $id: "http://a.example", $schema: x, not: {}}`:                                 `{}`,
		`{type: int, nullable: true, discriminator: kind, additionalProperties: false}`:             `{}`,
		`{type: string, format: int-or-string}`:                                                     `{"type":["string","integer"]}`,
		`{pattern: '^[-a-z\d_]{1,3}(?:\.x|y)+$'}`:                                                   `{"pattern":"^[-a-z\\d_]{1,3}(?:\\.x|y)+$"}`,
		`{pattern: '\A[\w-.]\z'}`:                                                                   `{"description":"Pattern: \\A[\\w-.]\\z"}`,
		`{pattern: '^a\-b{$'}`:                                                                      `{"description":"Pattern: ^a\\-b{$"}`,
		`{required: [id, b, b], properties: {id: {readOnly: true}, $ref: {type: string}, b: true}}`: `{"type":"object","properties":{"$ref":{"type":"string"},"b":{}},"required":["b"]}`,
	} {
		equal(t, written, withSchema(t, written).bodySchema(), want)
	}
}

func TestAllOfHasTheFieldsOfEveryPart(t *testing.T) {
	f := withSchema(t, `{nullable: true, allOf: [{$ref: "#/a~1b%20c"}, {required: [b, id], additionalProperties: false, properties: {b: {type: integer}, a: {maxLength: 3}}}]}`,
		`"a/b c": {type: object, additionalProperties: false, required: [a], properties: {a: {type: string}, id: {readOnly: true}}}`)
	equal(t, "schema", f.bodySchema(), `{"type":["object","null"],"properties":{"a":{"type":"string","maxLength":3},"b":{"type":"integer"}},"required":["a","b"]}`)
}

func TestASchemaThatContainsItselfIsFinite(t *testing.T) {
	f := withSchema(t, `{$ref: "#/Comment"}`, `Comment: {required: [text], properties: {text: {type: string}, parent: {$ref: "#/Comment"}, replies: {type: array, items: {$ref: "#/Comment"}},
		loop: {$ref: "#/Loop"}, pet: {$ref: "#/Cat"}}}`, `Loop: {allOf: [{$ref: "#/Loop"}]}`,
		`Pet: {properties: {name: {type: string}}, oneOf: [{$ref: "#/Cat"}, {required: [bark]}]}`, `Cat: {allOf: [{$ref: "#/Pet"}, {required: [purr]}]}`)
	if strings.Contains(f.bodySchema(), "$ref") {
		t.Errorf("a reference is left in %s", f.bodySchema())
	}
	f.sent("op", `{"body":{"text":"a","parent":{"text":"b","parent":{"text":"c"}},"replies":[{"text":"d"}],"loop":1,"pet":{"purr":true}}}`)
	if f.fits("op", `{"body":{"text":"a","parent":7}}`) == nil {
		t.Error("a parent need not be an object")
	}
}

func TestAHugeSchemaLosesDepthAndKeepsItsTop(t *testing.T) {
	var byReference, byAlias []string
	for i := range 40 {
		byReference = append(byReference, fmt.Sprintf(`s%d: {required: [a], properties: {a: {$ref: "#/s%d"}, b: {$ref: "#/s%[2]d"}, c: {$ref: "#/s%[2]d"}}}`, i+1, i))
		byAlias = append(byAlias, fmt.Sprintf(`s%d: &s%[1]d [*s%d, *s%[2]d, *s%[2]d]`, i+1, i))
	}
	schema := withSchema(t, `{$ref: "#/s40"}`, append(byReference, "s0: {}")...).bodySchema()
	if contains(t, schema, `"required":["a"]`, `"c":{"type":"object"}`); len(schema) > 32<<10 {
		t.Errorf("the schema has %d bytes", len(schema))
	}
	document := "s0: &s0 [x]\n" + strings.Join(byAlias, "\n") + "\n" + withBody(`application/json: {schema: {default: *s40, enum: *s40}}`)
	equal(t, "aliases that multiply", start(t, document).bodySchema(), "{}")
}
