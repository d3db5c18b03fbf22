package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

const maxQuorum = 10

// approverSelector is kept in step with "approvers" in rego/settings.schema.json.
var approverSelector = regexp.MustCompile(`^(admin|(cli|oidc|group):\S.*|email:\S*[@*]\S*)$`)

// SameTerms reports whether two holds ask for the same people's approval.
func (h Hold) SameTerms(other Hold) bool {
	return max(h.Quorum, 1) == max(other.Quorum, 1) && slices.Equal(h.Approvers, other.Approvers)
}

// Equal reports whether two holds are the same.
func (h Hold) Equal(other Hold) bool {
	return h.Rule == other.Rule && h.Message == other.Message && h.ReleaseAfter == other.ReleaseAfter && h.Draft == other.Draft && h.SameTerms(other)
}

func isApprovers(value *ast.Term) error {
	selectors := textsOf(value)
	if len(selectors) == 0 || slices.ContainsFunc(selectors, func(text string) bool { return !approverSelector.MatchString(text) }) {
		return errors.New(`must list one or more of "group:NAME", "email:ADDRESS", "oidc:ISSUER#SUB", "cli:USER" and "admin"`)
	}
	return nil
}

func isQuorum(value *ast.Term) error {
	if quorum := quorumOf(value); quorum < 1 || quorum > maxQuorum {
		return fmt.Errorf("must be a whole number from 1 to %d", maxQuorum)
	}
	return nil
}

// quorumOf is zero for a quorum that was left out.
func quorumOf(value *ast.Term) int {
	if value == nil {
		return 0
	}
	number, isNumber := value.Value.(ast.Number)
	if !isNumber {
		return 0
	}
	quorum, _ := number.Int()
	return quorum
}
