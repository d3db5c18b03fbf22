package schema

import (
	"errors"
	"regexp"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The validator tries each branch of a schema on each part of a value. Where the
// branches refer back to the schema, that doubles or more with every level.
const (
	baseSteps    = 250_000
	stepsPerByte = 4
	// The validator itself finds a schema that leads only to itself.
	maxHops = 64
)

var (
	reference    = regexp.MustCompile(`[rR]ef"`)
	errTooCostly = errors.New("they nest too deeply for its branches to be checked. Send a flatter value")
)

// budget is how many more times a schema may be tried on a value.
type budget int

func checkCost(value any, root *jsonschema.Schema, size int) error {
	left := budget(baseSteps + stepsPerByte*size)
	if left.spend(value, 0, root); left < 0 {
		return errTooCostly
	}
	return nil
}

// spend goes the validator's way, as if no branch ever matched.
func (left *budget) spend(value any, hops int, tried ...*jsonschema.Schema) {
	for _, s := range tried {
		if s == nil || hops > maxHops {
			continue
		}
		if *left--; *left < 0 {
			return
		}
		left.spend(value, hops+1, s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else)
		left.spend(value, hops+1, s.AllOf...)
		left.spend(value, hops+1, s.AnyOf...)
		left.spend(value, hops+1, s.OneOf...)
		if s.DynamicRef != nil {
			left.spend(value, hops+1, s.DynamicRef.Ref)
		}
		left.spendInside(value, hops, s)
	}
}

func (left *budget) spendInside(value any, hops int, s *jsonschema.Schema) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if *left < 0 {
				return
			}
			left.spend(member, 0, ofMember(schemas{s}, key)...)
			left.spend(value, hops+1, appendSchema(nil, s.DependentSchemas[key], s.Dependencies[key])...)
		}
	case []any:
		for i := 0; i < len(value) && *left >= 0; i++ {
			left.spend(value[i], 0, append(ofElement(schemas{s}, i), s.Contains)...)
		}
	}
}
