package policy

import (
	"context"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

var credentialsRule = ast.MustParseRef("data.postern.lib.secrets.masks")

// Secret says where a call's arguments hold a credential. It never has the value.
type Secret struct {
	Kind     string `json:"kind"`
	Argument string `json:"argument"` // the keys that lead to it, joined by dots
}

// Credentials returns the masks that say what a credential looks like, whether or not results are masked with them.
func (s *Set) Credentials(ctx context.Context) ([]Mask, error) {
	return s.credentials.ask(ctx, s, document{})
}

// HasOwnMasks reports whether the team's own rules mask or filter, in ways that only a call can show.
func (s *Set) HasOwnMasks() bool {
	return s.hasOwnMasks || slices.ContainsFunc(s.earlier, (*Set).HasOwnMasks)
}

func masksOf(entries *ast.Term) ([]Mask, error) {
	var d Decision
	for _, entry := range elementsOf(entries) {
		err := shapes["mask"].check(entry)
		if err == nil {
			err = d.addEntry("mask", entry)
		}
		if err != nil {
			return nil, fmt.Errorf("%v: %w", credentialsRule, err)
		}
	}
	return d.Masks, nil
}

func masksOrFilters(rule *ast.Rule) bool {
	return ruleName(rule) == "mask" || ruleName(rule) == "filter"
}

var secretsField = &field{
	name: "action.secrets",
	path: splitPath("action.secrets"),
	value: func(d *document) (*ast.Term, error) {
		var secrets []*ast.Term
		for _, secret := range d.Action.Secrets {
			secrets = append(secrets, ast.ObjectTerm(
				ast.Item(ast.InternedTerm("kind"), ast.StringTerm(secret.Kind)),
				ast.Item(ast.InternedTerm("argument"), ast.StringTerm(secret.Argument))))
		}
		return ast.ArrayTerm(secrets...), nil
	},
	appendKey: func(key []byte, d *document) []byte {
		for _, secret := range d.Action.Secrets {
			key = fmt.Appendf(key, "%q%q", secret.Kind, secret.Argument)
		}
		return key
	},
}
