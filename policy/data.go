package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	yamlast "github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/open-policy-agent/opa/v1/util"
)

const (
	settingsKey = "settings"
	// inConfiguration is the origin of what [Options.Settings] sets.
	inConfiguration = "policy.settings"
)

// dataTree is what a team's data files and its configuration put under data. No two may set one value.
type dataTree struct {
	values  map[string]any
	origins map[string]string // of each value that is no map, by its dotted path
}

// readData joins data files, and settings in JSON, as OPA does: a file's folder is its place under data.
func readData(files []source, settings json.RawMessage) (*dataTree, error) {
	d := &dataTree{values: map[string]any{}, origins: map[string]string{}}
	var configured map[string]any
	if util.UnmarshalJSON(settings, &configured) == nil && configured != nil { // loadSettings reports what is wrong with them
		_ = d.join(d.values, map[string]any{settingsKey: configured}, "", source{name: inConfiguration})
	}
	var errs []error
	// A trial's files come first, and are to be laid over the others.
	for _, file := range slices.Backward(files) {
		object, err := parseData(file)
		if err == nil {
			err = d.join(d.values, object, "", file)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", file.name, err))
		}
	}
	return d, errors.Join(errs...)
}

// parseData returns a file's value, inside a map for each of its folders.
func parseData(file source) (map[string]any, error) {
	text := []byte(file.text)
	var value any
	if path.Ext(file.relative) != ".json" {
		// OPA's reader would drop a repeated key's first value, and any later document.
		switch parsed, err := parser.ParseBytes(text, 0); {
		case err != nil:
			return nil, errors.New(yaml.FormatError(err, false, false))
		case len(slices.DeleteFunc(parsed.Docs, isBlank)) > 1:
			return nil, errors.New("the file has several documents; remove the --- between them")
		}
		if err := util.Unmarshal(text, &value); err != nil {
			return nil, err
		}
		text, _ = json.Marshal(value) // it came from JSON
	}
	if _, err := parseJSON(text); err != nil {
		return nil, err
	}
	if err := util.UnmarshalJSON(text, &value); err != nil {
		return nil, err
	}
	if value == nil {
		return nil, errors.New("the file is empty; write {} if that is meant")
	}
	for folder := path.Dir(file.path); folder != "."; folder = path.Dir(folder) {
		value = map[string]any{path.Base(folder): value}
	}
	object, isMap := value.(map[string]any)
	if !isMap {
		return nil, errors.New("at the top, data must be a map; or move the file into a folder, whose name it then takes")
	}
	return object, checkDataPlaces(object)
}

func isBlank(document *yamlast.DocumentNode) bool {
	return document.Body == nil || document.Body.Type() == yamlast.DirectiveType
}

func checkDataPlaces(object map[string]any) error {
	for _, reserved := range []string{"postern", "server"} {
		if _, found := object[reserved]; found {
			return fmt.Errorf("data.%s is Postern's own; keep the data under another name", reserved)
		}
	}
	given, found := object[settingsKey]
	settings, isMap := given.(map[string]any)
	if found && !isMap {
		return errors.New("settings must be a map of keys and values")
	}
	if login, _ := settings["login"].(map[string]any); login["people"] != nil {
		return errors.New("settings.login.people is checked against auth.issuers, so it must be in the configuration")
	}
	return nil
}

func (d *dataTree) join(base, over map[string]any, prefix string, file source) error {
	for _, key := range slices.Sorted(maps.Keys(over)) {
		place, old := prefix+key, base[key]
		oldMap, wasMap := old.(map[string]any)
		newMap, isMap := over[key].(map[string]any)
		if over[key] == nil && old != nil {
			continue // YAML's key with nothing under it
		}
		if old != nil && (!wasMap || !isMap) {
			if origin := d.originOf(place); !file.onTrial || origin == inConfiguration {
				return fmt.Errorf("data.%s is also set by %s; keep it in one place", place, origin)
			}
		}
		if !isMap {
			base[key], d.origins[place] = over[key], file.name
			continue
		}
		if !wasMap {
			oldMap = map[string]any{}
			base[key] = oldMap
		}
		if len(newMap) == 0 && !wasMap {
			d.origins[place] = file.name
		}
		if err := d.join(oldMap, newMap, place+".", file); err != nil {
			return err
		}
	}
	return nil
}

// originOf names what set the value at a dotted path, one that holds it, or the first one inside it.
func (d *dataTree) originOf(place string) string {
	for outer := place; outer != ""; outer = outer[:max(0, strings.LastIndex(outer, "."))] {
		if origin := d.origins[outer]; origin != "" {
			return origin
		}
	}
	for _, inner := range slices.Sorted(maps.Keys(d.origins)) {
		if strings.HasPrefix(inner, place+".") {
			return d.origins[inner]
		}
	}
	return ""
}

// settings returns all that the team has set, given what its configuration has.
func (d *dataTree) settings(configured json.RawMessage) json.RawMessage {
	_, err := parseJSON(configured)
	if isMistake := len(bytes.TrimSpace(configured)) > 0 && (err != nil || bytes.TrimSpace(configured)[0] != '{'); isMistake {
		return configured
	}
	joined, _ := json.Marshal(d.values[settingsKey]) // it came from JSON
	return joined
}

// locate names the data file in each mistake about a setting that came from one.
func (d *dataTree) locate(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var located []error
		for _, each := range joined.Unwrap() {
			located = append(located, d.locate(each))
		}
		return errors.Join(located...)
	}
	if mistake, ok := errors.AsType[*SettingError](err); ok && len(mistake.Path) > 0 {
		place := settingsKey + "." + strings.Join(mistake.Path, ".")
		if origin := d.originOf(place); origin != "" && origin != inConfiguration {
			return fmt.Errorf("%s: %s: %s", origin, place, mistake.Message)
		}
	}
	return err
}
