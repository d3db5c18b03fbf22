package policy

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
)

func examplesIn(t *testing.T, page, language string) (examples []string) {
	text, err := os.ReadFile("../docs/" + page)
	must(t, err)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		examples = append(examples, block[1])
	}
	if len(examples) == 0 {
		t.Fatalf("%s has no %s", page, language)
	}
	return examples
}

func TestTheManualsExamplesLoad(t *testing.T) {
	t.Parallel()
	rules := files{}
	for _, example := range examplesIn(t, "policy.md", "rego") {
		if !strings.HasPrefix(example, "package ") {
			example = "package postern.request\n" + example
		}
		rules[hashOf(example)+".rego"] = example
	}
	settings, err := yaml.YAMLToJSON([]byte(strings.Join(examplesIn(t, "guards.md", "yaml"), "")))
	must(t, err)
	load(t, rules, string(settings))
}
