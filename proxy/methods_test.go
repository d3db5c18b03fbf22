package proxy

import (
	"slices"
	"testing"

	"github.com/postern-mcp/postern/policy/lint"
)

// A rule that names a method which lint lacks may be taken for a misspelling, and not load.
func TestRulesMayNameEveryMethod(t *testing.T) {
	for _, method := range append([]string{methodListen, methodEnd}, methods...) {
		if !slices.Contains(lint.Methods, method) {
			t.Errorf("lint.Methods lacks %s", method)
		}
	}
}
