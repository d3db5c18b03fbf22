package kanna

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/rego"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	policies "github.com/postern-mcp/postern/rego"
)

// profile is what the shipped policy knows of Kanna.
type profile struct {
	Risks    map[string][]string `json:"risks"`
	Excluded map[string]string   `json:"excluded"`
	Aliases  map[string][]string `json:"aliases"`
}

func readProfile(t *testing.T) (p profile) {
	options := []func(*rego.Rego){rego.Query(`{
		"risks": {risk: data.postern.lib.kanna.commands[risk] | some risk in ["read", "write", "destructive", "local"]},
		"excluded": data.postern.lib.kanna.app.excluded,
		"aliases": data.postern.profile.kanna.aliases,
	}`)}
	for _, name := range []string{"commands.rego", "app.rego", "action.rego"} {
		text, err := policies.Files.ReadFile("profiles/kanna/" + name)
		must(t, err)
		options = append(options, rego.Module(name, string(text)))
	}
	results, err := rego.New(options...).Eval(t.Context())
	must(t, err)
	must(t, decode(encode(results[0].Expressions[0].Value), &p))
	return p
}

// table returns the rows of the first table under a heading, by their first cell.
func table(page, heading string) map[string]string {
	_, section, _ := strings.Cut(page, heading+"\n")
	_, body, _ := strings.Cut(section, "---|\n")
	body, _, _ = strings.Cut(body, "\n\n")
	rows := map[string]string{}
	for line := range strings.Lines(body) {
		first, rest, _ := strings.Cut(strings.Trim(line, "| \n"), " | ")
		rows[strings.Trim(first, "`")] = rest
	}
	return rows
}

func codeIn(text string) (names []string) {
	for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestTheCommandTableTheProfileAndTheDocsAreInStep(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "kanna.md"))
	must(t, err)
	page, p := string(text), readProfile(t)
	same := func(what string, got, want any) {
		t.Helper()
		if string(encode(got)) != string(encode(want)) {
			t.Errorf("%s:\n got %s\nwant %s", what, encode(got), encode(want))
		}
	}

	risks := map[string][]string{}
	for _, d := range commands() {
		risks[d.Risk] = append(risks[d.Risk], d.Type)
	}
	for risk, cell := range table(page, "## Commands") {
		for _, example := range codeIn(cell) {
			if !slices.Contains(risks[risk], example) {
				t.Errorf("the docs give %s the risk %s, and the command table does not", example, risk)
			}
		}
	}
	same("the profile's risks", p.Risks, risks)

	same("the docs' exclusions", table(page, "### Always refused"), p.Excluded)
	for pattern := range p.Excluded {
		matches := func(d *definition) bool { ok, _ := path.Match(pattern, d.Type); return ok }
		if pattern != "webhooks.*" && !slices.ContainsFunc(commands(), matches) { // those are a later Kanna's
			t.Errorf("%s excludes no command", pattern)
		}
	}

	var names, listed []string
	for _, tool := range tools() {
		names = append(names, tool.name)
		if tool.like != "" {
			same("the twin of "+tool.like, p.Aliases[tool.like], []string{tool.name})
		}
	}
	for action, twins := range p.Aliases {
		topic, isTopic := strings.CutPrefix(action, "topic.")
		if !slices.Contains(names, twins[0]) || isTopic && topics().find(topic) == nil || !isTopic && commands().find(action) == nil {
			t.Errorf("the profile pairs %s with %s, and one of them does not exist", twins[0], action)
		}
	}
	for _, cell := range table(page, "## Tools") {
		listed = append(listed, codeIn(cell)...)
	}
	slices.Sort(names)
	slices.Sort(listed)
	same("the docs' tools", listed, names)
}
