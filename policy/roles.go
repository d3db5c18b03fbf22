package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Role is what someone may do in the console. Each includes those before it.
type Role int

// The roles that postern.login can give.
const (
	NoRole        Role = iota
	Viewer             // reads every page
	Approver           // decides on other people's held calls, and answers in the inbox
	Administrator      // changes everything else
	Owner              // may also approve their own calls, unless a hold asks for approvers or a quorum
)

var roleNames = []string{"", "viewer", "approver", "administrator", "owner"}

func (r Role) String() string { return roleNames[r] }

// Role asks postern.login for the highest role that it gives someone.
func (s *Set) Role(ctx context.Context, in *LoginInput) (Role, error) {
	return askAll(ctx, s, in.document(), func(s *Set) *question[Role] { return s.role }, func(a, b Role) Role { return min(a, b) })
}

// GivesRoles reports whether the team's settings or rules may give a role to someone who is in no admin group.
func (s *Set) GivesRoles() bool { return s.givesRoles }

func givesRoles(p *program) bool {
	login, _ := p.settings.values["login"].(map[string]any)
	for _, name := range roleNames[Viewer:] {
		if entries, _ := login[name+"s"].([]any); len(entries) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(definitionsOf(p.parsed, loginStage, func(name string) bool { return name == "role" }),
		func(rule *ast.Rule) bool { return !isShipped(rule.Location.File) })
}

func roleOf(names *ast.Term) (highest Role, err error) {
	for _, name := range elementsOf(names) {
		if err := isRole(name); err != nil {
			return NoRole, err
		}
		highest = max(highest, Role(slices.Index(roleNames, textOf(name))))
	}
	return highest, nil
}

func isRole(value *ast.Term) error {
	if !slices.Contains(roleNames[Viewer:], textOf(value)) {
		return fmt.Errorf("must be one of %s", strings.Join(roleNames[Viewer:], ", "))
	}
	return nil
}
