package lint

import (
	"iter"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

const argumentsField = "action.arguments"

// fieldKinds says what the values of some fields name.
var fieldKinds = map[string]kind{
	"action.name": toolKind, "tool.name": toolKind, "item.name": toolKind, "unaccepted.*": toolKind, "tool.http.path": operationKind,
	"upstream.name": upstreamKind, "upstream.profile": profileKind,
	"caller.id": callerKind, "caller.groups.*": groupKind, "caller.email": emailKind, "caller.marks.*": markKind,
	"issuer": issuerKind, "source": sourceKind, "reply.source": sourceKind,
}

// keyKinds says what the keys of the open objects name.
var keyKinds = map[string]kind{
	argumentsField: argumentKind, "caller.attributes": attributeKind, "tool.annotations": annotationKind, "item.annotations": annotationKind, "facts": lookupKind,
}

// keysIn returns the path of a field below the open object that it is in.
func keysIn(v value) (kind, []string) {
	for depth := 1; depth < min(3, len(v.field)); depth++ {
		if k := keyKinds[strings.Join(v.field[:depth], ".")]; k != "" {
			return k, v.field[depth:]
		}
	}
	return "", nil
}

// mentionKeys notes the argument, attribute, annotation or look-up that a field is, if any.
func (b *body) mentionKeys(v value) {
	if k, path := keysIn(v); k != "" && path[0] != "*" {
		b.mentionUse(v, argumentUse{}, nil)
	}
}

func (b *body) mentionUse(v value, use argumentUse, literal *ast.Term) {
	k, path := keysIn(v)
	use.path, use.field = path, v.path()
	b.names.mentions = append(b.names.mentions, mention{
		kind: k, name: name{text: path[0]}, at: b.place(literal), scope: b.scope, use: use, optional: k == attributeKind || k == annotationKind,
	})
}

// comparison is how a rule compares two values.
type comparison struct {
	narrows  bool // the body holds only if they fit
	unequal  bool
	ordered  bool
	optional bool              // as in a mention
	as       func(string) name // makes a pattern of a text; it returns no text for one that it cannot
}

func (b *body) compare(field, other value, c comparison) {
	if other.isField && c.as == nil {
		b.compareField(other, field, c)
	}
	if field.isField {
		b.compareField(field, other, c)
	}
}

// isText reports whether a field is a text that policies compare.
func isText(field string) bool {
	return fieldKinds[field] != "" || choices[field] != nil || field == "method" || field == "caller.scopes.*"
}

func (b *body) compareField(field, other value, c comparison) {
	if k, path := keysIn(field); k != "" && path[0] != "*" {
		b.compareOpen(field, other, c)
		return
	}
	switch {
	case field.relation == lowered && !c.ordered:
		b.sift(field, other, c, func(n name) string {
			if lower := strings.ToLower(n.text); lower != n.text && (n.pattern == nil || n.isGlob) {
				return "has capitals, which lower removes" + didYouMean(lower)
			}
			return ""
		})
	case field.relation != itself || field.hasDefault:
	case c.ordered:
		for _, literal := range other.literals {
			if fault := orderFault(field.path(), literal); fault != "" && ast.IsScalar(literal.Value) {
				b.impossible.add(b.place(literal), true, "input.%s: %v %s", field.path(), literal, fault)
			}
		}
	default:
		b.compareNames(field, other, c)
	}
}

// A longer list of people is a roster, of whom many will never sign in.
const maxHandPicked = 20

// compareOpen is for a value whose shape only the app or the provider knows.
func (b *body) compareOpen(field, other value, c comparison) {
	if c.narrows && !field.hasDefault {
		b.notePresent(field)
	}
	isEmpty := func(literal *ast.Term) bool {
		return slices.Contains([]string{`""`, "null", "[]", "{}"}, literal.String())
	}
	isElement := field.field[len(field.field)-1] == "*" // which a loop has found, so it is there
	// A test against an empty value asks whether there is one.
	if c.unequal && b.leaning == stops && !field.hasDefault && !slices.ContainsFunc(other.literals, isEmpty) && !isElement {
		b.mentionUse(field, argumentUse{mustBeGiven: true}, nil)
	}
	if field.relation != itself || c.as != nil || c.optional {
		return
	}
	for _, literal := range other.literals {
		if ast.IsScalar(literal.Value) && !isEmpty(literal) && (!field.hasDefault || !c.unequal) && (!other.shared || len(other.literals) == 1) {
			plain, _ := ast.JSON(literal.Value) // it is a scalar
			b.mentionUse(field, argumentUse{against: plain, ordered: c.ordered, hasDefault: field.hasDefault}, literal)
		}
	}
}

type sharedName struct {
	literal *ast.Term
	kind    kind
}

func (b *body) compareNames(field, other value, c comparison) {
	path, texts := field.path(), other.texts()
	names := b.sift(field, other, c, func(n name) string { return fieldFault(b.stage, path, n) })
	for literal, n := range names {
		k := fieldKinds[path]
		isMethod := path == "action.name" && (slices.ContainsFunc(Methods, n.fits) || strings.Contains(n.text, "/") && nearest(n, Methods) == "")
		if c.narrows {
			switch {
			case k == toolKind:
				b.scope.tools = append(b.scope.tools, n)
			case k == upstreamKind:
				b.scope.upstreams = append(b.scope.upstreams, n)
			case path == "method" && !n.fits("tools/call"), path == "kind" && b.stage == "list" && !n.fits("tool"):
				b.scope.otherMethod = true
			}
		}
		// A list that several rules use is for the upstreams of them all, and is checked once.
		within, once := b.scope, sharedName{literal, k}
		if other.shared {
			within = nil
		}
		if k != "" && !isMethod && (!other.shared || !b.mentioned[once]) {
			b.mentioned[once] = !c.optional
			optional := c.optional || path == "item.name" || len(texts) > maxHandPicked && strings.HasPrefix(path, "caller.")
			b.names.mentions = append(b.names.mentions, mention{kind: k, name: n, at: b.place(literal), scope: within, beside: texts, optional: optional})
		}
	}
}

// sift notes the texts that have a fault, and returns the others. A list that serves several purposes
// may have texts for those, so there a fault keeps the policy from loading only if no text is left, and in data never.
func (b *body) sift(field, other value, c comparison, faultOf func(name) string) iter.Seq2[*ast.Term, name] {
	var sound, faulty []*ast.Term
	names := map[*ast.Term]name{}
	for _, literal := range other.literals {
		text, _ := literal.Value.(ast.String)
		n := name{text: string(text)}
		if c.as != nil {
			n = c.as(n.text)
		}
		switch names[literal] = n; {
		case n.text == "":
		case faultOf(n) == "":
			sound = append(sound, literal)
		default:
			faulty = append(faulty, literal)
		}
	}
	for _, literal := range faulty[:min(len(faulty), maxFindings)] {
		to, isMistake := &b.impossible, true
		if other.isData || (other.shared || c.optional) && len(sound) > 0 {
			to, isMistake = &b.names.slips, isSlip(field, names[literal], b.stage) || len(sound) == 0 && field.path() == "caller.groups.*"
		}
		if !isMistake && (len(sound) > 0 || names[literal].text == "*") {
			continue
		}
		to.add(b.place(literal), isMistake, "input.%s: %v %s", strings.TrimSuffix(field.path(), ".*"), literal, faultOf(names[literal]))
	}
	return func(yield func(*ast.Term, name) bool) {
		for _, literal := range sound {
			if !yield(literal, names[literal]) {
				return
			}
		}
	}
}

// isSlip reports whether a text that a field never has was meant for that field all the same.
func isSlip(field value, n name, stage string) bool {
	if field.path() == "caller.id" {
		return !strings.HasPrefix(n.text, "group:") && !strings.Contains(n.text, "@") && !strings.Contains(n.text, "*")
	}
	return field.path() != "caller.groups.*" && strings.Contains(fieldFault(stage, field.path(), n), "did you mean")
}
