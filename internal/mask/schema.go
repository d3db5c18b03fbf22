package mask

import (
	"bytes"
	"slices"
	"strings"
)

// A client may check structuredContent against the tool's outputSchema, and the
// official ones do. So wherever a mask could break that schema, the listed one
// also allows a string with the placeholder in it.

const maskedSchema = `{"type":"string","pattern":"\\[postern:redacted\\]"}`

// exposure says which values of a part of a result a mask may replace, besides free text.
type exposure struct {
	strings, numbers, booleans bool
}

// schemaEditor pushes the edits for one output schema.
type schemaEditor struct {
	reader
	referenced exposure // of all that a $ref stands for
}

// adaptSchema reads the output schema at r.pos.
func (r *reader) adaptSchema() {
	start, mark := r.pos, len(r.edits)
	r.value(location{definition: true})
	masksNothing := len(r.secrets.patterns)+len(r.secrets.clueless) == 0 && r.keys == nil && r.paths == nil && !r.anyMasks
	if r.src[start] != '{' || r.err != nil || masksNothing {
		return
	}
	e := schemaEditor{reader: reader{walk: r.walk, src: r.src[start:r.pos]}}
	e.reread = -64 * len(e.src) // each level of a schema is read again for those below it
	all := exposure{r.anyMasks, r.anyMasks || r.secrets.fitsNumbers, r.anyMasks}
	e.schema(0, all)
	for key, definitions := range e.children(0) {
		if name := string(key); (name == "$defs" || name == "definitions") && e.src[definitions] == '{' {
			// Definitions refer to each other, so the first round only finds how exposed they are.
			for range 2 {
				found := len(e.late)
				before := e.referenced
				for _, definition := range e.children(definitions) {
					e.schema(definition, all.or(before))
				}
				if e.referenced == before {
					break
				}
				e.late, e.referenced = e.late[:found], exposure{true, true, true}
			}
		}
	}
	for _, change := range e.late {
		r.edits = append(r.edits, edit{start: start + change.start, end: start + change.end, with: change.with})
	}
	slices.SortStableFunc(r.edits[mark:], func(a, b edit) int { return a.start - b.start })
}

func (x exposure) or(y exposure) exposure {
	return exposure{x.strings || y.strings, x.numbers || y.numbers, x.booleans || y.booleans}
}

// schema adapts the schema at start, and those inside it.
func (e *schemaEditor) schema(start int, exposed exposure) {
	if e.src[start] != '{' {
		return
	}
	before, widen, oneOf, hasAnyOf, refers := len(e.late), false, -1, false, false
	for key, value := range e.children(start) {
		switch keyword := string(key); keyword {
		case "format", "pattern", "minLength", "maxLength":
			widen = widen || !slices.Contains(numberFormats, string(scalar(e.src[value:])))
		case "type":
			types := e.src[value:e.end(value)]
			widen = widen || exposed.booleans && bytes.Contains(types, []byte("boolean")) ||
				exposed.numbers && (bytes.Contains(types, []byte("number")) || bytes.Contains(types, []byte("integer")))
		case "enum", "const":
			widen = widen || exposed.strings || e.holdsSecret(value)
		case "uniqueItems":
			e.replace(value, "false")
		case "minItems", "minContains":
			if e.paths != nil || e.anyMasks { // a filter removes elements
				e.replace(value, "0")
			}
		case "$ref":
			e.referenced, refers = e.referenced.or(exposed), true
		case "properties", "patternProperties", "dependentSchemas":
			e.properties(value, exposed, keyword != "properties")
		case "additionalProperties", "unevaluatedProperties":
			e.schema(value, e.under(exposed, nil, true))
		case "items", "prefixItems", "additionalItems", "contains", "propertyNames", "allOf", "anyOf", "oneOf", "then", "else":
			e.schema(value, exposed)
			for _, branch := range e.within(value, '[') {
				e.schema(branch, exposed)
			}
			if hasAnyOf = hasAnyOf || keyword == "anyOf"; keyword == "oneOf" {
				oneOf = bytes.LastIndex(e.src[:value], key)
			}
		}
	}
	changed := len(e.late) > before
	if oneOf >= 0 && !hasAnyOf && (changed || refers) { // a masked value may fit several branches
		e.late = append(e.late, edit{start: oneOf, end: oneOf + len("oneOf"), with: "anyOf"})
	}
	if widen && start > 0 { // MCP wants the whole to say "type": "object"
		end := e.end(start)
		e.late = slices.Insert(e.late, before, edit{start: start, end: start, with: `{"anyOf":[`})
		e.late = append(e.late, edit{start: end, end: end, with: "," + maskedSchema + "]}"})
	}
}

var numberFormats = []string{`"int32"`, `"int64"`, `"uint"`, `"uint32"`, `"uint64"`, `"float"`, `"double"`}

func (e *schemaEditor) properties(start int, exposed exposure, anyName bool) {
	for name, property := range e.within(start, '{') {
		e.schema(property, e.under(exposed, name, anyName))
	}
}

// under returns the exposure below a property, or below one that may have any name.
func (e *schemaEditor) under(exposed exposure, name []byte, anyName bool) exposure {
	if e.paths != nil && e.paths.masksBelow(name, anyName) {
		return exposure{true, true, true}
	}
	exposed.strings = exposed.strings || e.keys != nil && (anyName || e.keys.match(name) != nil)
	if e.vocabulary != nil && !anyName {
		secret := e.vocabulary.Lookup(name)
		exposed.strings = exposed.strings || secret.Certain()
		exposed.numbers = exposed.numbers || secret.TakesNumbers()
	}
	return exposed
}

// masksBelow reports whether a mask's path ends in a key, or in that key and then only indexes and stars.
func (n *node) masksBelow(key []byte, anyKey bool) bool {
	for step, child := range n.children {
		if (anyKey || step == string(key)) && child.endsInMask() || child.masksBelow(key, anyKey) {
			return true
		}
	}
	return n.any != nil && (n.any.masksBelow(key, anyKey) || anyKey && n.any.endsInMask())
}

func (n *node) endsInMask() bool {
	for step, child := range n.children {
		if strings.Trim(step, "0123456789") == "" && child.endsInMask() {
			return true
		}
	}
	return n.masked != (kind{}) || n.any != nil && n.any.endsInMask()
}

func (e *schemaEditor) holdsSecret(value int) bool {
	text := e.src[value:e.end(value)]
	return len(e.secrets.find(text, e.secrets.hits(nil, text))) > 0
}

func (e *schemaEditor) replace(value int, with string) {
	if word := scalar(e.src[value:]); word != nil && word[0] != '"' && string(word) != with {
		e.late = append(e.late, edit{start: value, end: value + len(word), with: with})
	}
}

// within is children for a value that opens with a certain bracket, and yields nothing for another.
func (e *schemaEditor) within(value int, bracket byte) func(func([]byte, int) bool) {
	if e.src[value] != bracket {
		return func(func([]byte, int) bool) {}
	}
	return e.children(value)
}

// end returns the position after the value at start.
func (e *schemaEditor) end(start int) int {
	if word := scalar(e.src[start:]); word != nil {
		return start + len(word)
	}
	for i, depth := start, 0; i < len(e.src); i++ {
		switch e.src[i] {
		case '"':
			i = scanString(e.src, i).after - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(e.src)
}
