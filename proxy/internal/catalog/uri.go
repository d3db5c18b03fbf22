package catalog

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/yosida95/uritemplate/v3"
)

// Apps tidy a URI before they look it up, and fit it to their templates more
// loosely than RFC 6570 does. What is hidden has to stay so for all of them.

var (
	// What a URL parser changes: blanks at the ends, control characters, "." and "..".
	untidyURI = regexp.MustCompile(`^ | $|[\x00-\x1f]|` +
		`(?i:^[^?#]*(?:[/\\:]|%2f|%5c)(?:\.|%2e){1,2}(?:[/\\?#]|%2f|%5c|$))`)
	templateExpression = regexp.MustCompile(`\{[^}]*\}`)
)

// IsUntidy reports whether an app may read another URI than this one. A scheme
// may have capitals only where one of the app's templates spells it so.
func IsUntidy(uri string, templates *List) bool {
	if untidyURI.MatchString(uri) {
		return true
	}
	scheme, _, found := strings.Cut(uri, ":")
	if !found || strings.Contains(scheme, "/") || scheme == strings.ToLower(scheme) {
		return false
	}
	return !templates.Any(func(it *Item) bool { return strings.HasPrefix(it.Name, scheme+":") })
}

// SpelledLike returns the resources that an app may take a URI for.
func (l *List) SpelledLike(uri string) []*Item { return l.folded()[foldURI(uri)] }

// foldURI gives the same text for spellings that an app may take for one resource.
func foldURI(uri string) string {
	uri, _, _ = strings.Cut(uri, "#")
	if plain, err := url.PathUnescape(uri); err == nil {
		uri = plain
	}
	parts := strings.FieldsFunc(strings.ToLower(uri), func(c rune) bool { return c == '/' || c == '\\' })
	if len(parts) > 1 && parts[0] == "file:" && parts[1] == "localhost" {
		parts = slices.Delete(parts, 1, 2)
	}
	return strings.Join(parts, "/")
}

func byFoldedURI(items []*Item) map[string][]*Item {
	folded := make(map[string][]*Item, len(items))
	for _, it := range items {
		key := foldURI(it.Name)
		folded[key] = append(folded[key], it)
	}
	return folded
}

// loosePatternOf lets each expression of a template stand for anything.
func loosePatternOf(template string) *regexp.Regexp {
	literals := templateExpression.Split(template, -1)
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	pattern, _ := regexp.Compile(`(?is)^` + strings.Join(literals, ".*") + `/?(?:[?#].*)?$`) // nil if it is too large
	return pattern
}

func patternOf(template string) (pattern *regexp.Regexp) {
	defer func() { _ = recover() }() // the library panics where a template makes too large a pattern
	parsed, err := uritemplate.New(template)
	if err != nil {
		return nil
	}
	return parsed.Regexp()
}

// Matches reports whether a URI fits a template as RFC 6570 has it.
func (it *Item) Matches(uri string) bool {
	pattern := it.pattern()
	return pattern != nil && pattern.MatchString(uri)
}

// Fits says whether some app would serve the URI from a template, and whether most would.
func (it *Item) Fits(uri string) (loosely, closely bool) {
	if it.Matches(uri) {
		return true, true
	}
	if pattern := it.loosePattern(); pattern == nil || !pattern.MatchString(uri) {
		return false, false
	}
	return true, strings.Count(strings.TrimSuffix(uri, "/"), "/") == strings.Count(strings.TrimSuffix(it.Name, "/"), "/")
}
