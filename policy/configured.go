package policy

import (
	"context"

	"github.com/open-policy-agent/opa/v1/ast"
)

var configuredSecrets = ast.MustParseRef("data.postern.lib.configured.secrets")

// SecretsIn returns the texts to mask for one configured value, and none for a mere
// setting; rego/lib/configured.rego explains kind. If the policy cannot say, the value is a secret.
func (s *Set) SecretsIn(ctx context.Context, kind, name, value string) []string {
	e, end := s.begin(ctx, requestStage, new(document))
	defer end()
	found := ast.VarTerm("found")
	call := ast.NewExpr([]*ast.Term{ast.NewTerm(configuredSecrets), ast.StringTerm(kind), ast.StringTerm(name), ast.StringTerm(value), found})
	answers, err := e.solve(ast.NewBody(call), found)
	if err != nil || answers.Len() != 1 {
		return []string{value}
	}
	secrets, isSet := answers.Slice()[0].Value.(ast.Set)
	if !isSet {
		return []string{value}
	}
	return textsOf(ast.ArrayTerm(secrets.Slice()...))
}
