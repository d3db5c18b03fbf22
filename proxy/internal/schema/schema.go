// Package schema checks a tool call's arguments against the tool's inputSchema.
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	location     = "postern:///inputSchema"
	maxProblems  = 5
	maxTextRunes = 300
)

// Schema is a compiled inputSchema. It is safe for concurrent use.
type Schema struct {
	// Flaws names the first few parts that cannot be checked, and so are left to the app.
	Flaws []string

	linear  *jsonschema.Schema // lacks the patterns that need backtracking
	timed   *sync.Pool         // of *timedSchema, if there are such patterns
	headers []mirror
	refers  bool // only a schema with references can recur
}

// timedSchema serves one check at a time, so that its patterns can share a time limit.
type timedSchema struct {
	root  *jsonschema.Schema
	timer matchTimer
}

// Compile makes what it can of valid JSON. It never fetches a $ref.
func Compile(inputSchema []byte) *Schema {
	document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(inputSchema)) // a missing one is nil, which allows anything
	whole := repair(document, true)
	s := &Schema{Flaws: whole.flaws, headers: findMirrors(wire.ObjectOf(inputSchema), nil), refers: whole.refers}
	linear := whole
	if whole.backtracks {
		linear = repair(document, false)
		s.timed = &sync.Pool{New: func() any {
			timed := new(timedSchema)
			timed.root, _ = compile(whole.document, &timed.timer) // it differs from the other only in patterns that have compiled
			return timed
		}}
	}
	var err error
	if s.linear, err = compile(linear.document, nil); err != nil {
		s.Flaws = []string{fmt.Sprintf("%.*s", maxTextRunes, strings.Join(strings.Fields(err.Error()), " "))}
	}
	return s
}

// compile takes a repaired document. With an error, it returns a schema that allows anything.
func compile(document any, timer *matchTimer) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(func(source string) (jsonschema.Regexp, error) { return compilePattern(source, timer) })
	_ = compiler.AddResource(location, document) // fails only for a second resource
	root, err := compiler.Compile(location)
	if err != nil {
		return &jsonschema.Schema{Bool: new(true)}, err
	}
	return root, nil
}

// Check returns the arguments as policy and the app are to see them: less those
// of the droppable keys that the schema does not name, and with strings converted
// where it wants another type. Its error says what the caller must mend, and may quote them.
func (s *Schema) Check(arguments []byte, droppable []string) ([]byte, error) {
	arguments = withoutUnknown(arguments, s.linear, droppable)
	if s.timed != nil {
		timed := s.timed.Get().(*timedSchema)
		defer s.timed.Put(timed)
		timed.timer.reset()
		if checked, err := s.convertAndValidate(timed.root, arguments); !timed.timer.expired {
			return checked, err
		}
	}
	return s.convertAndValidate(s.linear, arguments)
}

func withoutUnknown(arguments []byte, root *jsonschema.Schema, droppable []string) []byte {
	if len(droppable) == 0 {
		return arguments
	}
	given := wire.ObjectOf(arguments)
	kept := given.WithoutFunc(func(key []byte) bool {
		return slices.Contains(droppable, string(key)) &&
			!slices.ContainsFunc(applicable(nil, root), func(s *jsonschema.Schema) bool { return names(s, string(key)) })
	})
	if len(kept) == len(given) {
		return arguments
	}
	return kept.Bytes()
}

// convertAndValidate never changes arguments that fit as they are.
func (s *Schema) convertAndValidate(root *jsonschema.Schema, arguments []byte) ([]byte, error) {
	err := s.validate(root, arguments)
	if _, misfit := errors.AsType[*jsonschema.ValidationError](err); misfit {
		if converted := convert(arguments, root); converted != nil {
			arguments, err = converted, s.validate(root, converted)
		}
	}
	if invalid, misfit := errors.AsType[*jsonschema.ValidationError](err); misfit {
		err = errors.New(strings.Join(problems(nil, invalid), "; "))
	}
	return arguments, err
}

func (s *Schema) validate(root *jsonschema.Schema, arguments []byte) error {
	value := decode(bytes.TrimSpace(arguments))
	if left := budget(maxMisfits); len(arguments) > 2*maxMisfits {
		if left.spendOnMisfits(value, schemas{root}); left < 0 {
			return errTooManyMisfits
		}
	}
	if s.refers {
		if err := checkCost(value, root, len(arguments)); err != nil {
			return err
		}
	}
	if err := checkCase(value, schemas{root}, true); err != nil {
		return err
	}
	return root.Validate(value)
}

func problems(found []string, invalid *jsonschema.ValidationError) []string {
	if len(invalid.Causes) == 0 {
		return append(found, fmt.Sprintf("%.*s", maxTextRunes, strings.TrimPrefix(invalid.Error(), "at '': ")))
	}
	for _, cause := range invalid.Causes {
		if len(found) < maxProblems {
			found = problems(found, cause)
		}
	}
	return found
}
