package policy

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
)

// toolTable is the rule in which the profile of a popular server lists its tools; see rego/lib/servers.rego.
const toolTable = "tool_table"

// tableFiles returns the shipped files that have a toolTable, by profile.
var tableFiles = sync.OnceValue(func() map[string]string {
	files := map[string]string{}
	_ = walkShipped(named("profile.rego"), func(name string, text []byte) error { // they are part of the program
		if strings.Contains(string(text), "\n"+toolTable+" := ") {
			files[path.Base(path.Dir(name))] = string(text)
		}
		return nil
	})
	return files
})

// withoutIdleProfiles leaves out the popular servers' profiles that no upstream has and no
// file of the team's mentions, so that they cost nothing. A setting for one would guard nothing.
func withoutIdleProfiles(files []source, settings *settings, inUse []string) ([]source, error) {
	if len(inUse) == 0 || slices.ContainsFunc(files, func(file source) bool { return isTest(file.name) }) {
		return files, nil
	}
	var errs []error
	for _, profile := range slices.Sorted(maps.Keys(tableFiles())) {
		if slices.Contains(inUse, profile) {
			continue
		}
		mentioned := slices.ContainsFunc(files, func(file source) bool {
			return !isShipped(file.name) && strings.Contains(file.text, profile)
		})
		if !mentioned {
			files = slices.DeleteFunc(slices.Clone(files), func(file source) bool {
				return strings.HasPrefix(file.name, shippedPrefix+"profiles/"+profile+"/")
			})
		}
		if slices.Contains(settings.given, profile) && !readElsewhere(files, profile, inUse) {
			errs = append(errs, &SettingError{Path: []string{profile}, Message: fmt.Sprintf(
				"this guards nothing, because no upstream has the profile; add `profile: %s` to the upstream", profile)})
		}
	}
	return files, errors.Join(errs...)
}

// readElsewhere reports whether the team's rules, or a profile in use, read another profile's settings.
func readElsewhere(files []source, profile string, inUse []string) bool {
	return slices.ContainsFunc(files, func(file source) bool {
		applies := !isShipped(file.name) || slices.Contains(inUse, path.Base(path.Dir(file.name)))
		return applies && strings.Contains(file.text, "settings."+profile)
	})
}

// knownTools returns the names in each shipped toolTable, by profile.
var knownTools = sync.OnceValue(func() map[string][]string {
	known := map[string][]string{}
	for profile, text := range tableFiles() {
		for _, rule := range ast.MustParseModule(text).Rules {
			if ruleName(rule) != toolTable {
				continue
			}
			for _, row := range elementsOf(rule.Head.Value) {
				known[profile] = append(known[profile], textsOf(member(row, "tools"))...)
			}
		}
	}
	return known
})

// SuggestProfile names the shipped profile that knows over two thirds of an upstream's tools.
// It returns "" if there is none, or the upstream has a profile already.
func SuggestProfile(current string, tools []string) string {
	if current != "mcp" {
		return ""
	}
	for _, profile := range slices.Sorted(maps.Keys(tableFiles())) {
		known := knownTools()[profile]
		unknown := slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return slices.Contains(known, tool) })
		if 3*len(unknown) < len(tools) {
			return profile
		}
	}
	return ""
}
