package proxy

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Apps tidy a URI before they look it up, and fit it to their templates more
// loosely than RFC 6570 does. What is hidden has to stay so for all of them.

var (
	// What a URL parser changes: blanks at the ends, control characters, "." and "..".
	untidyURI = regexp.MustCompile(`^ | $|[\x00-\x1f]|` +
		`(?i:^[^?#]*(?:[/\\:]|%2f|%5c)(?:\.|%2e){1,2}(?:[/\\?#]|%2f|%5c|$))`)
	templateExpression = regexp.MustCompile(`\{[^}]*\}`)
)

// isUntidy reports whether an app may read another URI than this one. A scheme
// may have capitals only where one of the app's templates spells it so.
func isUntidy(uri string, templates *listing) bool {
	if untidyURI.MatchString(uri) {
		return true
	}
	scheme, _, found := strings.Cut(uri, ":")
	if !found || strings.Contains(scheme, "/") || scheme == strings.ToLower(scheme) {
		return false
	}
	for template := range templates.items {
		if strings.HasPrefix(template, scheme+":") {
			return false
		}
	}
	return true
}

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

func byFoldedURI(items map[string]*item) map[string][]*item {
	folded := make(map[string][]*item, len(items))
	for uri, it := range items {
		key := foldURI(uri)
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

// fits says whether some app would serve the URI from a template, and whether most would.
func (it *item) fits(uri string) (loosely, closely bool) {
	if it.matches(uri) {
		return true, true
	}
	if pattern := it.loosePattern(); pattern == nil || !pattern.MatchString(uri) {
		return false, false
	}
	return true, strings.Count(strings.TrimSuffix(uri, "/"), "/") == strings.Count(strings.TrimSuffix(it.name, "/"), "/")
}
