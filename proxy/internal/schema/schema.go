// Package schema checks a tool call's arguments against the tool's inputSchema.
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	location     = "postern:///inputSchema"
	maxProblems  = 5
	maxTextRunes = 300
)

// Apps disagree on formats, and since 2019 the standard takes them as notes.
var formats = strings.Fields(`date date-time duration email hostname ipv4 ipv6 iri iri-reference json-pointer
	period relative-json-pointer semver time uri uri-reference uri-template uuid`)

// Schema is a compiled inputSchema.
type Schema struct {
	root    *jsonschema.Schema
	headers []mirror
	refers  bool // only a schema with references can recur
}

// Compile never fetches a $ref: one that leaves the schema is an error.
func Compile(inputSchema []byte) (*Schema, error) {
	if inputSchema == nil {
		inputSchema = wire.EmptyObject
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(inputSchema))
	if err != nil {
		return nil, err
	}
	root, err := compile(document, jsonschema.Draft2020)
	if err != nil {
		// Revisions before 2025-11-25 named no dialect, and their apps write draft 7.
		var olderErr error
		if root, olderErr = compile(document, jsonschema.Draft7); olderErr != nil {
			return nil, fmt.Errorf("%.*s", maxTextRunes, strings.Join(strings.Fields(err.Error()), " "))
		}
	}
	return &Schema{root: root, headers: findMirrors(wire.ObjectOf(inputSchema), nil), refers: reference.Match(inputSchema)}, nil
}

func compile(document any, draft *jsonschema.Draft) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(draft)
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(compilePattern)
	for _, name := range formats {
		compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
	}
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a $ref outside the schema is never fetched")
}

// compilePattern leaves to the app what only a backtracking engine can match,
// such as look-ahead: running one would let a caller burn Postern's CPU.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return compiled, nil
	}
	return uncheckedPattern(pattern), nil
}

type uncheckedPattern string

func (p uncheckedPattern) String() string        { return string(p) }
func (uncheckedPattern) MatchString(string) bool { return true }

// Check returns what the caller must mend, if anything. The text may quote the arguments.
func (s *Schema) Check(arguments []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(arguments))
	if err != nil {
		return err
	}
	if s.refers {
		if err := checkCost(value, s.root, len(arguments)); err != nil {
			return err
		}
	}
	if err := checkCase(value, []*jsonschema.Schema{s.root}, true); err != nil {
		return err
	}
	var invalid *jsonschema.ValidationError
	if err := s.root.Validate(value); !errors.As(err, &invalid) {
		return err
	}
	return errors.New(strings.Join(problems(nil, invalid), "; "))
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
