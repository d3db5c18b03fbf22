// Package manual keeps the README and the pages under docs/ in step with the tree.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

var (
	fenced   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inline   = regexp.MustCompile("`[^`\n]*`")
	link     = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug  = regexp.MustCompile(`[^\w -]`)
	testName = regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w*)`")
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages() []string {
	top, _ := filepath.Glob(filepath.Join(harness.Root(), "*.md"))
	docs, _ := filepath.Glob(filepath.Join(harness.Root(), "docs", "*.md"))
	return append(top, docs...)
}

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		if strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	readme := read(t, filepath.Join(harness.Root(), "README.md"))
	for _, page := range pages() {
		name, _ := filepath.Rel(harness.Root(), page)
		if name != "README.md" && !strings.Contains(readme, "("+filepath.ToSlash(name)+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(inline.ReplaceAllString(fenced.ReplaceAllString(read(t, page), ""), ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !hasAnchor(read(t, target), match[2]) {
				t.Errorf("%s: the link %s is broken", name, match[0][1:])
			}
		}
	}
}

func TestEveryTestThatAPageNamesExists(t *testing.T) {
	var sources strings.Builder
	err := filepath.WalkDir(harness.Root(), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			sources.WriteString(read(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages() {
		for _, match := range testName.FindAllStringSubmatch(read(t, page), -1) {
			if !strings.Contains(sources.String(), "\nfunc "+match[1]+"(") {
				t.Errorf("%s names %s, which does not exist", filepath.Base(page), match[1])
			}
		}
	}
}
