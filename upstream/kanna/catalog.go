package kanna

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

var (
	//go:embed commands.json
	commandsJSON []byte
	//go:embed topics.json
	topicsJSON []byte

	commands = sync.OnceValue(func() catalog { return loadCatalog(commandsJSON) })
	topics   = sync.OnceValue(func() catalog { return loadCatalog(topicsJSON) })
)

// What a command, topic or tool may need that Kanna 1.41.6 lacks.
const (
	needsLater    = "later"
	needsPackages = "packages"
)

// definition describes one command or topic.
type definition struct {
	Type    string         `json:"type"`
	Risk    string         `json:"risk,omitempty"`
	Summary string         `json:"summary"`
	Needs   string         `json:"needs,omitempty"`
	Slow    bool           `json:"slow,omitzero"`
	Params  jsontext.Value `json:"paramsSchema"`

	schema func() *jsonschema.Schema
}

// catalog is sorted by type.
type catalog []*definition

func loadCatalog(data []byte) catalog {
	var c catalog
	if err := json.Unmarshal(data, &c, json.RejectUnknownMembers(true)); err != nil {
		panic(err)
	}
	for _, d := range c {
		d.schema = sync.OnceValue(func() *jsonschema.Schema { return compile(d.Params) })
	}
	return c
}

func (c catalog) find(name string) *definition {
	i, found := slices.BinarySearchFunc(c, name, func(d *definition, name string) int { return strings.Compare(d.Type, name) })
	if !found {
		return nil
	}
	return c[i]
}

func (d *definition) domain() string {
	domain, _, _ := strings.Cut(d.Type, ".")
	return domain
}

// frame checks the parameters, which Kanna does not, and adds the type.
func (d *definition) frame(params any) (object, error) {
	data := encode(params)
	if err := validate(d.schema(), data); err != nil {
		return nil, fmt.Errorf("the parameters do not fit %s (%w); kanna_commands gives its schema", d.Type, err)
	}
	var frame object
	if err := json.Unmarshal(data, &frame); err != nil {
		return nil, err
	}
	frame["type"] = encode(d.Type)
	return frame, nil
}

// compile is for the schemas that ship with this package.
func compile(schema []byte) *jsonschema.Schema {
	const location = "kanna:schema"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		panic(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(location, document); err != nil {
		panic(err)
	}
	return compiler.MustCompile(location)
}

func validate(schema *jsonschema.Schema, data []byte) error {
	const maxFaults = 6
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if err = schema.Validate(value); err == nil {
		return nil
	}
	// The first line only names the schema.
	faults := strings.Split(err.Error(), "\n")[1:]
	faults = faults[:min(len(faults), maxFaults)]
	for i, fault := range faults {
		faults[i] = clip(strings.TrimPrefix(strings.TrimLeft(fault, " -"), "at '': "), 300)
	}
	return errors.New(strings.Join(faults, "; "))
}
