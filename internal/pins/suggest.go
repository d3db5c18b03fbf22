package pins

import (
	"maps"
	"slices"

	"github.com/postern-mcp/postern/policy"
)

// Suggestion is a shipped profile that fits an upstream which has none.
type Suggestion struct{ Upstream, Profile string }

// Suggestions looks at the tools that [Review] returned.
func Suggestions(tools []Tool, profileOf func(upstream string) (profile string, known bool)) (found []Suggestion) {
	names := map[string][]string{}
	for _, tool := range tools {
		names[tool.Upstream] = append(names[tool.Upstream], tool.Name)
	}
	for _, upstream := range slices.Sorted(maps.Keys(names)) {
		current, _ := profileOf(upstream)
		if profile := policy.SuggestProfile(current, names[upstream]); profile != "" {
			found = append(found, Suggestion{upstream, profile})
		}
	}
	return found
}
