package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	policies "github.com/postern-mcp/postern/rego"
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

// withoutIdleProfiles leaves out the shipped profiles that no upstream has and that the team does not mention, so
// that they cost nothing. Each rule in a profile's folder must therefore apply to that profile's upstreams only.
func withoutIdleProfiles(files []source, settings *settings, options Options) ([]source, error) {
	inUse := options.Profiles
	if len(inUse) == 0 || slices.ContainsFunc(files, func(file source) bool { return isTest(file.name) }) {
		return files, nil
	}
	folders, err := fs.ReadDir(policies.Files, "profiles")
	for _, folder := range folders {
		profile := folder.Name()
		// The inbox's rules are about the upstreams of its sources.
		if !folder.IsDir() || profile == "inbox" || slices.Contains(inUse, profile) {
			continue
		}
		isSet := slices.Contains(settings.given, profile)
		if isSet && tableFiles()[profile] != "" && !readElsewhere(files, profile, inUse) {
			err = errors.Join(err, &SettingError{Path: []string{profile}, Message: fmt.Sprintf(
				"this guards nothing, because no upstream has the profile; add `profile: %s` to the upstream", profile)})
		}
		isWanted := isSet || slices.Contains(options.formerProfiles, profile)
		if !isWanted && !slices.ContainsFunc(files, func(file source) bool { return mentions(file, profile) }) {
			files = slices.DeleteFunc(slices.Clone(files), func(file source) bool {
				return strings.HasPrefix(file.name, shippedPrefix+"profiles/"+profile+"/")
			})
		}
	}
	return files, err
}

// mentions reports whether a file of the team's may use a profile, or a library that comes with it.
func mentions(file source, profile string) bool {
	return !isShipped(file.name) && (strings.Contains(file.relative+file.text, profile) || profile == "nats" && strings.Contains(file.text, "subjects"))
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
