package openapi

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

// style is how a value becomes text: https://spec.openapis.org/oas/v3.1.1#style-values
type style struct {
	kind    string
	explode bool
	json    bool // the whole value is one JSON text
	raw     bool // allowReserved
}

// delimiters go between the items of a value that is not exploded. Any other style has a comma.
var delimiters = map[string]string{"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}

var collectionFormats = map[string]string{"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}

// styleOf reads a parameter, or an entry of a form's encoding.
func styleOf(n *tree.Node, in string) style {
	if format := n.Get("collectionFormat").Text(); format != "" || n.Get("type") != nil && n.Get("schema") == nil { // Swagger 2.0
		return style{kind: collectionFormats[format], explode: format == "multi"}
	}
	for mediaType := range n.Get("content").Members() {
		return style{json: isJSON(mediaType)}
	}
	s := style{kind: n.Get("style").Text(), raw: in == inQuery && n.Get("allowReserved").True()}
	s.explode = s.kind == "form" || s.kind == "" && in != inPath && in != inHeader
	if explode := n.Get("explode"); explode.Kind() != tree.Null {
		s.explode = explode.True()
	}
	return s
}

// harmlessMarks are the reserved characters that end no value in a query.
var harmlessMarks = strings.NewReplacer("%3A", ":", "%2F", "/", "%3F", "?", "%40", "@", "%21", "!", "%24", "$", "%27", "'", "%28", "(", "%29", ")", "%2A", "*", "%2C", ",")

// pair is a name, which is not escaped, and a value, which is.
type pair struct{ name, value string }

// pairs writes a value for a query, a form or a cookie. Null and an empty list give none.
func (s style) pairs(name string, value []byte, escape func(string) string) (pairs []pair) {
	if strict := escape; s.raw {
		escape = func(text string) string { return harmlessMarks.Replace(strict(text)) }
	}
	switch {
	case s.json:
		return []pair{{name, escape(string(value))}}
	case s.kind == "deepObject":
		return appendDeep(nil, name, value, escape)
	}
	var texts []string
	for _, member := range wire.ObjectOf(value) {
		switch {
		case wire.IsNull(member.Value):
		case s.explode:
			pairs = append(pairs, style{explode: true}.items(member.Name(), member.Value, escape)...)
		default:
			texts = append(texts, escape(member.Name()), escape(textOf(member.Value)))
		}
	}
	if wire.IsObject(value) {
		return append(pairs, s.join(name, texts, escape)...)
	}
	return s.items(name, value, escape)
}

func (s style) items(name string, value []byte, escape func(string) string) (pairs []pair) {
	var texts []string
	for _, item := range itemsOf(value) {
		if text := escape(textOf(item)); s.explode {
			pairs = append(pairs, pair{name, text})
		} else {
			texts = append(texts, text)
		}
	}
	return append(pairs, s.join(name, texts, escape)...)
}

func (s style) join(name string, texts []string, escape func(string) string) []pair {
	if texts == nil {
		return nil
	}
	return []pair{{name, strings.Join(texts, cmp.Or(escape(delimiters[s.kind]), ","))}}
}

// appendDeep goes on below the one level that OpenAPI defines, in the way that Stripe, Rails, PHP and qs read.
func appendDeep(pairs []pair, name string, value []byte, escape func(string) string) []pair {
	switch {
	case wire.IsObject(value):
		for _, member := range wire.ObjectOf(value) {
			pairs = appendDeep(pairs, name+"["+member.Name()+"]", member.Value, escape)
		}
	case isArray(value):
		for i, item := range wire.Elements(value) {
			pairs = appendDeep(pairs, name+"["+strconv.Itoa(i)+"]", item, escape)
		}
	case !wire.IsNull(value):
		pairs = append(pairs, pair{name, escape(textOf(value))})
	}
	return pairs
}

// text writes a value for a path or a header.
func (s style) text(name string, value []byte, escape func(string) string) string {
	var texts []string
	for _, p := range s.pairs(name, value, escape) {
		switch {
		case s.kind == "matrix" && p.value == "":
			texts = append(texts, escape(p.name))
		case s.kind == "matrix", s.explode && wire.IsObject(value):
			texts = append(texts, escape(p.name)+"="+p.value)
		default:
			texts = append(texts, p.value)
		}
	}
	switch s.kind {
	case "matrix":
		return ";" + strings.Join(texts, ";")
	case "label":
		return "." + strings.Join(texts, ".")
	}
	return strings.Join(texts, ",")
}

// itemsOf takes any other value for a list of one, and leaves out null.
func itemsOf(value []byte) (items [][]byte) {
	all := [][]byte{value}
	if isArray(value) {
		all = wire.Elements(value)
	}
	for _, item := range all {
		if !wire.IsNull(item) {
			items = append(items, item)
		}
	}
	return items
}

func isArray(value []byte) bool { return len(value) > 0 && value[0] == '[' }

// textOf writes a number without an exponent, and a whole one without a point. An object or list stays JSON.
func textOf(value []byte) string {
	if wire.IsString(value) {
		return wire.Text(value)
	}
	text := string(value)
	if !wire.IsObject(value) && !isArray(value) && strings.ContainsAny(text, ".eE") {
		if number, err := decimal.NewFromString(text); err == nil && (number.IsInteger() || strings.ContainsAny(text, "eE")) {
			return number.String()
		}
	}
	return text
}

// escape leaves only letters, digits and -._~ as they are.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func verbatim(text string) string { return text }

func encodePairs(pairs []pair) []string {
	encoded := make([]string, len(pairs))
	for i, p := range pairs {
		encoded[i] = escape(p.name) + "=" + p.value
	}
	return encoded
}
