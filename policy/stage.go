package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	policies "github.com/postern-mcp/postern/rego"
)

// stage is a package that Postern asks.
type stage struct {
	name  string
	rules []string
	input map[string]any // the JSON Schema of each top-level field
}

var (
	httpStage     = newStage("http", "deny")
	loginStage    = newStage("login", "deny", "limit", "role")
	requestStage  = newStage("request", "allow", "deny", "hold", "record", "limit", "lookup", "mask", "filter", "mark")
	listStage     = newStage("list", "hide")
	responseStage = newStage("response", "deny", "mask", "filter", "mark")
	inboundStage  = newStage("inbound", "deny")

	stages = []*stage{httpStage, loginStage, requestStage, listStage, responseStage, inboundStage}
)

// profileRules are the rules read from a profile, and the stage whose input each sees.
var profileRules = map[string]*stage{"action": requestStage, "unmasked": requestStage, "secret_arguments": requestStage, "annotations": listStage}

var (
	posternRoot = ast.MustParseRef("data.postern")
	libRoot     = ast.MustParseRef("data.postern.lib")
	profileRoot = ast.MustParseRef("data.postern.profile")

	annotationsRule  = ast.MustParseRef("data.postern.lib.action.annotations")
	actionRule       = ast.MustParseRef("data.postern.lib.action.resolved")
	restrictedRule   = ast.MustParseRef("data.postern.lib.renames.restricted")
	hasToolListsRule = ast.MustParseRef("data.postern.lib.access.has_tool_lists")
	forbiddenRule    = ast.MustParseRef("data.postern.lib.tools.forbidden")
)

func newStage(name string, rules ...string) *stage {
	var schema struct {
		Properties map[string]any `json:"properties"`
	}
	text, err := policies.Files.ReadFile("schemas/" + name + ".json")
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil {
		panic(err) // the file is part of the program
	}
	return &stage{name: name, rules: rules, input: schema.Properties}
}

func (s *stage) ref(rule string) ast.Ref {
	return posternRoot.Append(ast.StringTerm(s.name)).Append(ast.StringTerm(rule))
}

func (s *stage) has(top string) bool { return s.input[top] != nil }

// stageOf returns the stage that a package is, or nil.
func stageOf(pkg ast.Ref) *stage {
	if len(pkg) != len(posternRoot)+1 || !pkg.HasPrefix(posternRoot) {
		return nil
	}
	if i := slices.IndexFunc(stages, func(s *stage) bool { return s.name == textOf(pkg[2]) }); i >= 0 {
		return stages[i]
	}
	return nil
}

// profileOf returns the name of the profile that a package is, or "".
func profileOf(pkg ast.Ref) string {
	if len(pkg) != len(profileRoot)+1 || !pkg.HasPrefix(profileRoot) {
		return ""
	}
	return textOf(pkg[3])
}

// inputSchemas joins the stages' schemas, since helpers are shared between them.
// A field has one shape wherever it occurs, and checkStageInputs sees to it that
// each stage reads only its own.
var inputSchemas = sync.OnceValue(func() *ast.SchemaSet {
	properties := map[string]any{}
	for _, s := range stages {
		maps.Copy(properties, s.input)
	}
	set := ast.NewSchemaSet()
	set.Put(ast.SchemaRootRef, map[string]any{"type": "object", "additionalProperties": false, "properties": properties})
	return set
})
