package openapi

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// Generators leave their router's marks in: {+name}, {*name}, {name*}, {name:pattern}.
	placeholder   = regexp.MustCompile(`\{[+*]*([^{}:*=]+)(?:[:*=][^{}]*)?\}`)
	optionalQuery = regexp.MustCompile(`\{[?&]([^{}]+)\}`) // RFC 6570
)

// template is an operation's path.
type template struct {
	text     string // without its query
	segments []segment
	query    []string    // the pairs that are always sent
	implied  []parameter // by placeholders in the query
}

// segment has a placeholder between each two of its literals.
type segment struct{ literals, names []string }

func parseTemplate(written string) (t template, err error) {
	written, _, _ = strings.Cut(written, "#")
	if strings.Contains(written, "://") {
		return t, errors.New("its path is a whole URL; write only what follows the upstream's url")
	}
	for _, match := range optionalQuery.FindAllStringSubmatch(written, -1) {
		for name := range strings.SplitSeq(match[1], ",") {
			t.implied = append(t.implied, parameter{name: strings.Trim(name, " *"), in: inQuery})
		}
	}
	written = placeholder.ReplaceAllString(optionalQuery.ReplaceAllString(written, ""), "{$1}")
	path, query, _ := strings.Cut(written, "?")
	t.text = "/" + strings.TrimLeft(path, "/")
	for text := range strings.SplitSeq(t.text[1:], "/") {
		var s segment
		for _, literal := range placeholder.Split(text, -1) {
			if strings.ContainsAny(literal, "{}") {
				return t, errors.New("its path has a { or } that is no part of a {name}")
			}
			s.literals = append(s.literals, unescape(literal))
		}
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			s.names = append(s.names, match[1])
		}
		if s.names == nil && slices.ContainsFunc(strings.Split(s.literals[0], "/"), isDots) {
			return t, errors.New("its path has . or .. in it, which would lead away from the upstream's url")
		}
		t.segments = append(t.segments, s)
	}
	return t, t.parseQuery(query)
}

func (t *template) parseQuery(query string) error {
	for pair := range strings.SplitSeq(query, "&") {
		key, value, hasValue := strings.Cut(pair, "=")
		switch whole := placeholder.FindStringSubmatch(value); {
		case whole != nil && whole[0] == value:
			t.implied = append(t.implied, parameter{name: unescape(key), argument: whole[1], in: inQuery, required: true})
		case strings.ContainsAny(pair, "{}"):
			return errors.New("a placeholder in its query must be a whole value, as in ?q={text}")
		case hasValue:
			t.query = append(t.query, escape(unescape(key))+"="+escape(unescape(strings.ReplaceAll(value, "+", " "))))
		case key != "":
			t.query = append(t.query, escape(unescape(key)))
		}
	}
	return nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func isDots(segment string) bool { return segment == "." || segment == ".." }

// literalMarks keep their meaning in a path, as in OData's /Items(1) or Google's /jobs/1:cancel.
var literalMarks = strings.NewReplacer("%3A", ":", "%40", "@", "%24", "$", "%28", "(", "%29", ")", "%27", "'", "%2C", ",", "%3B", ";", "%3D", "=", "%2A", "*", "%21", "!", "%2B", "+")

// fill returns the segment with its escaped values in place.
func (s segment) fill(values map[string]string) string {
	filled := literalMarks.Replace(escape(s.literals[0]))
	for i, name := range s.names {
		filled += values[name] + literalMarks.Replace(escape(s.literals[i+1]))
	}
	return filled
}

// fits reports whether a router might take a path for the operation's.
func (op *operation) fits(path []string) bool {
	segments := op.segments
	if last := len(segments) - 1; last > 0 && segments[last].names == nil && segments[last].literals[0] == "" {
		segments = segments[:last]
	}
	if len(segments) != len(path) {
		return false
	}
	for i, s := range segments {
		if s.names == nil && !strings.EqualFold(s.literals[0], path[i]) {
			return false
		}
	}
	for i, s := range segments {
		source := regexp.QuoteMeta(s.literals[0])
		for j, name := range s.names {
			source += "(?:" + op.shapeOf(name) + ")" + regexp.QuoteMeta(s.literals[j+1])
		}
		if fits, err := regexp.MatchString("(?is)^"+source+"$", path[i]); err == nil && !fits {
			return false
		}
	}
	return true
}

func (op *operation) shapeOf(name string) string {
	for _, p := range op.parameters {
		if p.in == inPath && p.name == name && p.shape != "" {
			return p.shape
		}
	}
	return ".+"
}

// outranks reports whether a router prefers t to another template that fits as well: the first to have more fixed text wins.
func (t *template) outranks(other *template) bool {
	return slices.CompareFunc(t.segments[:min(len(t.segments), len(other.segments))], other.segments, func(a, b segment) int {
		return len(strings.Join(a.literals, "")) - len(strings.Join(b.literals, ""))
	}) > 0
}
