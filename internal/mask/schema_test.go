package mask

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/postern-mcp/postern/policy"
)

func listedSchema(t *testing.T, m *Masker, schema string) string {
	t.Helper()
	var list struct {
		Tools []struct{ OutputSchema json.RawMessage }
	}
	masked, err := m.Result("tools/list", []byte(`{"tools":[{"name":"t","outputSchema":`+schema+`}]}`))
	if err == nil {
		err = json.Unmarshal(masked, &list)
	}
	if err != nil {
		t.Fatalf("%s: %v", masked, err)
	}
	return string(list.Tools[0].OutputSchema)
}

// validate checks formats too, as the TypeScript SDK does.
func validate(t *testing.T, schema, value string) error {
	t.Helper()
	document, _ := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	instance, _ := jsonschema.UnmarshalJSON(strings.NewReader(value))
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("urn:output", document); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("urn:output").Validate(instance)
}

func TestMaskedResultsFitTheListedSchema(t *testing.T) {
	masks := append(configuredMasks(t, `{"personal": ["email"], "paths": ["$.people[*].age", "private", "scores.*"], "keys": ["^tier$"]}`), policy.Mask{Pattern: `^4\d{15}$`})
	m := compile(t, masks, policy.Filter{Path: []string{"rows"}, Field: "mine", Keep: []json.RawMessage{[]byte("true")}})
	for _, c := range [][2]string{
		{`"to":{"type":"string","format":"email"}`, `"to":"ann@example.com"`},
		{`"dsn":{"format":"uri","maxLength":25}`, `"dsn":"db://a:hunter2@db/x"`},
		{`"card":{"type":["integer","null"],"minimum":1}`, `"card":4111111111111111`},
		{`"password":{"type":"string","pattern":"^\\w+$"}`, `"password":"hunter2"`},
		{`"people":{"items":{"properties":{"age":{"type":"number"}}}}`, `"people":[{"age":7}]`},
		{`"tier":{"enum":["gold"]}`, `"tier":"gold"`},
		{`"private":{"$ref":"#/$defs/outer"}`, `"private":{"inner":{"ok":true}}`},
		{`"scores":{"additionalProperties":{"type":"boolean"}}`, `"scores":{"a":true}`},
		{`"cc":{"uniqueItems":true}`, `"cc":["a@example.com","b@example.com"]`},
		{`"id":{"oneOf":[{"type":"string","format":"email"},{"type":"string","format":"uuid"}]}`, `"id":"a@example.com"`},
		{`"byMail":{"propertyNames":{"format":"email"}}`, `"byMail":{"a@example.com":1}`},
		{`"rows":{"minItems":2}`, `"rows":[{"mine":true},{"mine":false}]`},
	} {
		schema := `{"type":"object","properties":{` + c[0] + `},"$defs":{` +
			`"flags":{"properties":{"ok":{"type":"boolean"}}},"outer":{"properties":{"inner":{"$ref":"#/$defs/flags"}}}}}`
		var result struct{ StructuredContent json.RawMessage }
		maskedResult(t, m, `{"structuredContent":{`+c[1]+`}}`, &result)
		original, masked, listed := "{"+c[1]+"}", string(result.StructuredContent), listedSchema(t, m, schema)
		if validate(t, schema, original) != nil || validate(t, schema, masked) == nil {
			t.Errorf("%s does not show a fault under %s", masked, c[0])
		}
		for _, value := range []string{original, masked} {
			if err := validate(t, listed, value); err != nil {
				t.Errorf("%s under %s: %v", value, listed, err)
			}
		}
	}
}

func TestSchemasChangeOnlyWhereAMaskCouldBreakThem(t *testing.T) {
	m := compile(t, shippedMasks(t))
	const plain = `{"type":"object","properties":{"n":{"type":"integer","format":"int64"},"ok":{"type":"boolean"},"format":{"enum":["a"]},"pattern":{"type":"string"}}}`
	check(t, plain, []byte(listedSchema(t, m, plain)), nil, "")
	if listed := listedSchema(t, m.ForAnyMasks(), plain); validate(t, listed, expand(`{"n":"█","ok":"█","format":"█"}`)) != nil || validate(t, listed, `{"n":"7"}`) == nil {
		t.Errorf("for masks that are not known yet: %s", listed)
	}
}
