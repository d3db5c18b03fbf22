package rest_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/giteatest"
	"github.com/postern-mcp/postern/internal/wire"
)

// Each line of requests.tsv is a request and the tools that would serve it. They are
// model-written and model-labelled. Do not tune the ranking on them, or they will show nothing.
func TestSearchFindsGiteasToolsByPlainWords(t *testing.T) {
	t.Parallel()
	requests, err := os.ReadFile("testdata/requests.tsv")
	if err != nil {
		t.Fatal(err)
	}
	gitea := giteatest.Start(t)
	s := harness.Start(t, harness.Options{Config: "upstreams:\n  git: {type: openapi, url: " + gitea.URL + "/api/v1, document: " + gitea.URL + "/swagger.v1.json}"})
	session := s.Connect(harness.Client{})
	search := func(query string) (names []string) {
		result := harness.Text(harness.Call(t, session, "git_search", map[string]string{"query": query}))
		for _, tool := range wire.Elements(wire.ObjectOf([]byte(result)).Get("tools")) {
			names = append(names, wire.ObjectOf(tool).String("name"))
		}
		return names[:min(5, len(names))]
	}
	asked, served := 0, 0
	for line := range strings.Lines(string(requests)) {
		request, tools, _ := strings.Cut(line, "\t")
		right, found := strings.Fields(tools), search(request)
		if asked++; slices.ContainsFunc(found, func(name string) bool { return slices.Contains(right, name) }) {
			served++
		} else {
			t.Logf("%q found %v, and not %v", request, found, right)
		}
		if byName := search(right[0]); !slices.Equal(byName, right[:1]) {
			t.Errorf("the name %s found %v", right[0], byName)
		}
	}
	if t.Logf("%d of %d requests have the right tool among the first five", served, asked); served*100 < asked*85 {
		t.Fail()
	}
}
