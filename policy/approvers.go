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

// Terms is the same text for holds that ask for the same people's approval, and "" if anyone's will do.
func (h Hold) Terms() string {
	if h.Quorum <= 1 && len(h.Approvers) == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %q", max(h.Quorum, 1), h.Approvers)
}

// Equal reports whether two holds are the same.
func (h Hold) Equal(other Hold) bool {
	return h.Rule == other.Rule && h.Message == other.Message && h.ReleaseAfter == other.ReleaseAfter && h.Draft == other.Draft && h.Terms() == other.Terms()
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
