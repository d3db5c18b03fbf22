package apps

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/postern-mcp/postern/internal/config"
	policies "github.com/postern-mcp/postern/rego"
)

func orFatal[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestTheSchemaTakesTheExamplesAndRefusesMistakes(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	document := orFatal(jsonschema.UnmarshalJSON(bytes.NewReader(orFatal(config.Schema(Types, policies.Files))(t))))(t)
	if err := compiler.AddResource("urn:postern", document); err != nil {
		t.Fatal(err)
	}
	schema := orFatal(compiler.Compile("urn:postern"))(t)
	validate := func(text []byte) error {
		return schema.Validate(orFatal(jsonschema.UnmarshalJSON(bytes.NewReader(orFatal(yaml.YAMLToJSON(text))(t))))(t))
	}
	for _, pattern := range []string{"*.yaml", "config/*.yaml", "kanna/*.yaml"} {
		files := orFatal(filepath.Glob("../../examples/" + pattern))(t)
		if len(files) == 0 {
			t.Errorf("no example fits %s", pattern)
		}
		for _, file := range files {
			if err := validate(orFatal(os.ReadFile(file))(t)); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}

	const app = "upstreams: {app: {type: mcp, command: [a, 1]}}\n"
	for wrong, right := range map[string]string{
		app + "lisen: a":                                                   app + "listen: a",
		app + "approvals: {wait: 5 minutes}":                               app + "approvals: {wait: 5m}",
		app + "connections: {max: many}":                                   app + `connections: {max: "${MAX}"}`,
		app + "policy: {settings: {holds: [{risk: grave}]}}":               app + "policy: {settings: {holds: [{risk: write}], own: 1}}",
		app + "policy: {settings: {kanna: {terminal: true}}}":              app + "policy: {settings: {kanna: {terminals: true}}}",
		"upstreams: {a: {type: kana}}":                                     "upstreams: {a: {type: kanna}}",
		"upstreams: {a: {type: kanna, command: [a]}}":                      "upstreams: {a: {type: kanna, prefix: k_, password: 1}}",
		"upstreams: {a: {type: mcp, sandbox: {reads: [a]}}}":               "upstreams: {a: {type: mcp, sandbox: off}}",
		"upstreams: {a: {type: mcp, sandbox: {network: {a.example: 80}}}}": "upstreams: {a: {type: mcp, sandbox: {network: [a.example]}}}",
	} {
		if validate([]byte(wrong)) == nil {
			t.Errorf("the schema takes %s", wrong)
		}
		if err := validate([]byte(right)); err != nil {
			t.Errorf("the schema refuses %s: %v", right, err)
		}
	}
}
