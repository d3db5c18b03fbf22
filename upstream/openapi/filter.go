package openapi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Filter chooses operations. A pattern fits, in any letter case, a tool's name, an operationId,
// "tag:" and a tag, or a method and a path such as "DELETE /repos/*". Only * is special in it.
type Filter struct {
	Allow []string // all if empty
	Deny  []string // wins over Allow
}

type filter struct{ allow, deny []*pattern }

type pattern struct {
	text     string
	compiled *regexp.Regexp
	used     bool
}

func (f Filter) compile() filter {
	compile := func(texts []string) (patterns []*pattern) {
		for _, text := range texts {
			source := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(text, "")), `\*`, ".*")
			patterns = append(patterns, &pattern{text: text, compiled: regexp.MustCompile(`(?is)^` + source + `$`)})
		}
		return patterns
	}
	return filter{compile(f.Allow), compile(f.Deny)}
}

func (f filter) keeps(e *entry) bool {
	allowed, denied := fitsAny(f.allow, e), fitsAny(f.deny, e)
	return (allowed || len(f.allow) == 0) && !denied
}

// fitsAny holds a pattern only against its own kind of text, so that "*user*" does not also choose by tag and path.
func fitsAny(patterns []*pattern, e *entry) (fits bool) {
	for _, p := range patterns {
		texts := []string{e.name, e.id}
		switch {
		case strings.HasPrefix(strings.ToLower(p.text), "tag:"):
			texts = nil
			for _, tag := range e.node.Get("tags").Texts() {
				texts = append(texts, "tag:"+tag)
			}
		case strings.Contains(p.text, " "):
			texts = append(texts, e.method+" "+e.path)
		}
		if slices.ContainsFunc(texts, p.compiled.MatchString) {
			p.used, fits = true, true
		}
	}
	return fits
}

// unmatched fails on a denial by name that fits nothing: the operation may be there under another spelling.
func (f filter) unmatched() (texts []string, err error) {
	for _, p := range slices.Concat(f.allow, f.deny) {
		switch {
		case p.used:
		case slices.Contains(f.deny, p) && !strings.Contains(p.text, "*"):
			return nil, fmt.Errorf("%q under operations.deny fits no operation, so it guards nothing. Mend or remove it", p.text)
		default:
			texts = append(texts, p.text)
		}
	}
	return texts, nil
}
