package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/open-policy-agent/opa/v1/ast"
)

// mistakeAt is an error at a line of a policy.
func mistakeAt(at *ast.Location, format string, args ...any) error {
	if at == nil {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", at.File, at.Row, fmt.Errorf(format, args...))
}

// suggest ends a message about an unknown name with the likely one, or with all.
func suggest(name string, known []string) string {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	best, nearest := "", 3
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), candidate); distance < nearest {
			best, nearest = candidate, distance
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("; did you mean %q?", best)
	case len(known) == 0:
		return ""
	}
	return "; choose from " + strings.Join(known, ", ")
}

// explain rewords the errors of OPA's parser and compiler, adding the mend.
func explain(err error) error {
	list, ok := errors.AsType[ast.Errors](err)
	if !ok {
		return err
	}
	errs := make([]error, len(list))
	for i, e := range list {
		errs[i] = mistakeAt(e.Location, "%s%s", e.Message, mendFor(e))
	}
	return errors.Join(errs...)
}

func mendFor(e *ast.Error) string {
	switch details := e.Details.(type) {
	case *ast.RefErrInvalidDetail:
		if details.Pos >= len(details.Ref) || len(details.OneOf) == 0 {
			return "; that value has no such field"
		}
		known := make([]string, len(details.OneOf))
		for i, value := range details.OneOf {
			known[i] = strings.Trim(value.String(), `"`)
		}
		return suggest(textOf(details.Ref[details.Pos]), known)
	case nil:
	default:
		return "\n\t" + strings.Join(details.Lines(), "\n\t")
	}
	switch {
	case strings.HasPrefix(e.Message, "unsafe built-in"):
		return "; policies may not use the network, the clock or chance, so use input.time, a lookup or a setting"
	case e.Code == ast.UnsafeVarErr:
		return "; nothing gives it a value, so check its spelling and the imports"
	}
	return ""
}
