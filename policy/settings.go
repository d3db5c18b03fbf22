package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// SettingError is a mistake in [Options.Settings].
type SettingError struct {
	Path    []string // keys and list indexes, from the top of the settings
	Message string
}

func (e *SettingError) Error() string {
	return strings.Join(append([]string{"policy.settings"}, e.Path...), ".") + ": " + e.Message
}

// settings is data.settings. Teams add keys of their own, so its shape is open.
type settings struct {
	values map[string]any
	given  []string // the top-level keys that the team set
}

func loadSettings(options Options) (*settings, error) {
	s := &settings{values: map[string]any{}}
	err := walkShipped(named("settings.json"), func(_ string, text []byte) error {
		_, err := s.mergeJSON(text)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(options.Settings)) > 0 {
		if s.given, err = s.mergeJSON(options.Settings); err != nil {
			return nil, &SettingError{Message: err.Error()}
		}
	}

	var mistakes []error
	err = walkShipped(named("settings.schema.json"), func(name string, text []byte) error {
		schema, compiler, err := compileSchema(name, text, options.Upstreams)
		if err != nil {
			return err
		}
		if failure, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(s.values)); ok {
			mistakes = append(mistakes, settingErrors(failure, compiler)...)
		}
		return nil
	})
	slices.SortFunc(mistakes, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return s, cmp.Or(err, errors.Join(mistakes...))
}

// These are the settings that no rule reads: only the store knows what is pending, and arguments are dropped before policy.
const (
	dropArgumentsKey   = "drop_arguments"
	maxPendingHoldsKey = "max_pending_holds"
	maxSourceHoldsKey  = "max_pending_source_holds"
)

func (s *settings) count(key string) int {
	most, _ := s.values[key].(json.Number).Float64() // the schema has checked it
	return int(most)
}

func (s *settings) texts(key string) (texts []string) {
	for _, element := range s.values[key].([]any) { // the schema has checked it
		texts = append(texts, element.(string))
	}
	return texts
}

func named(base string) func(string) bool {
	return func(name string) bool { return path.Base(name) == base }
}

// mergeJSON lays a JSON object over the settings, and returns its keys.
func (s *settings) mergeJSON(text json.RawMessage) ([]string, error) {
	if _, err := parseJSON(text); err != nil {
		return nil, err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	over, ok := value.(map[string]any)
	if !ok && value != nil {
		return nil, errors.New("must be a map of keys and values")
	}
	merge(s.values, over)
	return slices.Sorted(maps.Keys(over)), nil
}

// merge joins maps key by key; anything else replaces. A null, which is what
// YAML makes of a key with nothing under it, keeps the default.
func merge(base, over map[string]any) {
	for key, value := range over {
		old, known := base[key]
		oldMap, wasMap := old.(map[string]any)
		newMap, isMap := value.(map[string]any)
		switch {
		case wasMap && isMap:
			merge(oldMap, newMap)
		case value != nil || !known:
			base[key] = value
		}
	}
}

// compileSchema compiles a schema that may use the formats "window" and "upstream".
func compileSchema(name string, text []byte, upstreams []string) (*jsonschema.Schema, *jsonschema.Compiler, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.RegisterFormat(textFormat("window", func(text string) error {
		_, err := parseWindow(text)
		return err
	}))
	compiler.RegisterFormat(textFormat("upstream", func(text string) error {
		if len(upstreams) == 0 || strings.Contains(text, "*") || slices.Contains(upstreams, text) {
			return nil
		}
		return fmt.Errorf("no upstream is named %q%s", text, suggest(text, upstreams))
	}))
	url := "postern:///" + name
	if err := compiler.AddResource(url, document); err != nil {
		return nil, nil, err
	}
	schema, err := compiler.Compile(url)
	return schema, compiler, err
}

func textFormat(name string, check func(string) error) *jsonschema.Format {
	return &jsonschema.Format{Name: name, Validate: func(value any) error {
		if text, ok := value.(string); ok {
			return check(text)
		}
		return nil
	}}
}

// settingErrors turns the leaves of a validation failure into plain messages.
func settingErrors(failure *jsonschema.ValidationError, compiler *jsonschema.Compiler) []error {
	if len(failure.Causes) > 0 {
		var errs []error
		for _, cause := range failure.Causes {
			errs = append(errs, settingErrors(cause, compiler)...)
		}
		return errs
	}
	mistake := &SettingError{
		Path:    slices.Clone(failure.InstanceLocation),
		Message: failure.ErrorKind.LocalizedString(message.NewPrinter(language.English)),
	}
	schema, err := compiler.Compile(failure.SchemaURL)
	if err != nil {
		return []error{mistake}
	}
	switch cause := failure.ErrorKind.(type) {
	case *kind.AdditionalProperties:
		key := slices.Min(cause.Properties)
		mistake.Path = append(mistake.Path, key)
		mistake.Message = "unknown key" + suggest(key, slices.Collect(maps.Keys(schema.Properties)))
		if len(schema.PatternProperties) > 0 && schema.Description != "" {
			mistake.Message = "must have " + schema.Description
		}
	case *kind.Format:
		mistake.Message = cause.Err.Error()
	case *kind.Pattern:
		if schema.Description != "" {
			mistake.Message = fmt.Sprintf("%q must be %s", cause.Got, schema.Description)
		}
	case *kind.MinProperties, *kind.MaxProperties:
		if schema.Description != "" {
			mistake.Message = "must have " + schema.Description
		}
	}
	return []error{mistake}
}
