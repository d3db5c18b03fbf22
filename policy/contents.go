package policy

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// File is one file of Rego or of data.
type File struct {
	Name  string // as in messages and in a rule's place
	Layer Layer
	Text  string
}

// Files lists what the policy was loaded from, the team's files first. Shipped profiles that are not in use are left out.
func (s *Set) Files() (files []File) {
	for _, file := range slices.Concat(s.sources.dataFiles, s.sources.files) {
		if isData(file.path) || s.compiler.Modules[file.name] != nil {
			files = append(files, File{Name: file.name, Layer: file.layer, Text: file.text})
		}
	}
	return files
}

// Setting is one value of data.settings. A list counts as one value.
type Setting struct {
	Key    string // with dots, such as flows.action
	Value  json.RawMessage
	Origin string // "policy.settings", the name of a data file, or "" for a default
}

// Settings lists the settings in force, by key.
func (s *Set) Settings() (settings []Setting) {
	leaves := leavesOf(s.settings, "")
	for _, key := range slices.Sorted(maps.Keys(leaves)) {
		value, _ := json.Marshal(leaves[key]) // it came from JSON
		settings = append(settings, Setting{Key: key, Value: value, Origin: s.data.origins[settingsKey+"."+key]})
	}
	return settings
}

// SettingOrigin is the [Setting.Origin] of a place in the settings, such as that of a [SettingError].
func (s *Set) SettingOrigin(path []string) string {
	return s.data.originOf(settingsKey + "." + strings.Join(path, "."))
}

func leavesOf(object map[string]any, prefix string) map[string]any {
	leaves := map[string]any{}
	for key, value := range object {
		if inner, isMap := value.(map[string]any); isMap && len(inner) > 0 {
			maps.Copy(leaves, leavesOf(inner, prefix+key+"."))
		} else {
			leaves[prefix+key] = value
		}
	}
	return leaves
}

// Bundle returns the bundle that is part of the policy, or nil.
func (s *Set) Bundle() *Bundle { return s.sources.bundle }

// Changes names what differs between two revisions. It has no values, which may be secret.
type Changes struct {
	Added    []string `json:"added,omitempty"` // files
	Changed  []string `json:"changed,omitempty"`
	Removed  []string `json:"removed,omitempty"`
	Settings []string `json:"settings,omitempty"` // keys, with dots
}

// ChangesSince compares the team's files, those on trial too, and the settings.
func (s *Set) ChangesSince(earlier *Set) (c Changes) {
	now, then := s.ownTexts(), earlier.ownTexts()
	for _, name := range keysThatDiffer(now, then) {
		if _, had := then[name]; !had {
			c.Added = append(c.Added, name)
		} else if _, has := now[name]; has {
			c.Changed = append(c.Changed, name)
		} else {
			c.Removed = append(c.Removed, name)
		}
	}
	c.Settings = keysThatDiffer(leavesOf(s.settings, ""), leavesOf(earlier.settings, ""))
	return c
}

func (s *Set) ownTexts() map[string]string {
	texts := map[string]string{}
	for _, set := range []*Set{s, s.OnTrial()} {
		for _, file := range set.Files() {
			if file.Layer != ShippedLayer {
				texts[file.Name] = file.Text
			}
		}
	}
	return texts
}

func keysThatDiffer[V any](a, b map[string]V) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if !reflect.DeepEqual(a[key], b[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}
