package schema

import (
	"errors"
	"fmt"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The validator tries each branch of a schema on each part of a value. Where the
// branches refer back to the schema, that doubles or more with every level.
const (
	baseSteps    = 250_000
	stepsPerByte = 4
)

var errTooCostly = errors.New("they nest too deeply for its branches to be checked. Send a flatter value")

// budget is how many more times a schema may be tried on a value.
type budget int

func checkCost(value any, root *jsonschema.Schema, size int) error {
	left := budget(baseSteps + stepsPerByte*size)
	if left.spend(value, root); left < 0 {
		return errTooCostly
	}
	return nil
}

// spend goes the validator's way, as if no branch ever matched.
func (left *budget) spend(value any, tried ...*jsonschema.Schema) {
	for _, s := range tried {
		if s == nil {
			continue
		}
		if *left--; *left < 0 {
			return
		}
		left.spend(value, s.Ref, s.Not, s.If, s.Then, s.Else)
		left.spend(value, s.AllOf...)
		left.spend(value, s.AnyOf...)
		left.spend(value, s.OneOf...)
		left.spendInside(value, s)
	}
}

func (left *budget) spendInside(value any, s *jsonschema.Schema) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if *left < 0 {
				return
			}
			left.spend(member, ofMember(schemas{s}, key)...)
			left.spend(value, s.DependentSchemas[key])
		}
	case []any:
		for i := 0; i < len(value) && *left >= 0; i++ {
			left.spend(value[i], append(ofElement(schemas{s}, i), s.Contains)...)
		}
	}
}

// The validator keeps some hundred bytes for each value that does not fit, however short that is.
const maxMisfits = 200_000

var errTooManyMisfits = fmt.Errorf("over %d of their values do not fit it, or one of its branches", maxMisfits)

// spendOnMisfits counts the innermost values that any of their schemas refuses.
func (left *budget) spendOnMisfits(value any, given schemas) {
	object, _ := value.(map[string]any)
	array, _ := value.([]any)
	if len(given) == 0 || *left < 0 {
		return
	}
	if len(object)+len(array) == 0 {
		for _, s := range given {
			if s.Validate(value) != nil {
				*left--
			}
		}
		return
	}
	described := applicable(nil, given...)
	for key, member := range object {
		left.spendOnMisfits(member, ofMember(described, key))
	}
	for i, element := range array {
		left.spendOnMisfits(element, ofElement(described, i))
	}
}
