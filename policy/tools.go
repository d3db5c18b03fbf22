package policy

import (
	"context"
	"slices"
)

// These questions are about an upstream's tools, apart from any call to them.

// RestrictsByName reports whether a setting, the profile or a rule of the team's
// own singles out a tool of an upstream, so that it would escape under another name.
func (s *Set) RestrictsByName(ctx context.Context, upstream Upstream, tool string) (bool, error) {
	in, err := s.toolInput(ctx, upstream, Caller{}, tool)
	if err != nil {
		return true, err
	}
	names := func(s *Set) bool { return s.ownStrings[tool] || s.ownStrings[in.Action.Name] }
	if names(s) || slices.ContainsFunc(s.earlier, names) {
		return true, nil
	}
	return s.restricted.ask(ctx, s, in.document())
}

// DeniesEveryTool reports whether an upstream has tools, and the settings' tool
// lists keep each from the caller. Its resources and prompts are then to be hidden.
// It calls list, for the tools' own names, only if any of those settings applies.
func (s *Set) DeniesEveryTool(ctx context.Context, upstream Upstream, caller Caller, list func() ([]string, error)) (bool, error) {
	applies, err := s.hasToolLists.ask(ctx, s, (&ListInput{Upstream: upstream, Caller: caller}).document())
	if err != nil || !applies {
		return false, err
	}
	tools, err := list()
	if err != nil {
		return false, err
	}
	for _, tool := range tools {
		in, err := s.toolInput(ctx, upstream, caller, tool)
		if err != nil {
			return false, err
		}
		if forbidden, err := s.forbidden.ask(ctx, s, in.document()); err != nil || !forbidden {
			return false, err
		}
	}
	return len(tools) > 0, nil
}

func (s *Set) toolInput(ctx context.Context, upstream Upstream, caller Caller, tool string) (*ListInput, error) {
	in := &RequestInput{Method: "tools/call", Action: Action{Name: tool}, Tool: Tool{Name: tool}, Upstream: upstream, Caller: caller}
	action, err := s.Action(ctx, in)
	return &ListInput{Kind: "tool", Action: action, Tool: in.Tool, Upstream: upstream, Caller: caller}, err
}
