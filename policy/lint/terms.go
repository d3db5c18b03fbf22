package lint

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// value is what is known of a term without a request: that it is a field of the input, or one of some literals. Or nothing.
type value struct {
	field    []string // below input, with * for any key or index
	isField  bool
	relation relation
	// hasDefault is true for a field that object.get reads, which is then never missing.
	hasDefault bool

	literals []*ast.Term
	shared   bool // the literals come from a helper or from data, which may serve other purposes too
	isData   bool // they come from data, where another rule may give a word such as "any" its meaning
}

// relation is how a value stands to its field.
type relation int

const (
	itself    relation = iota
	lowered            // by lower
	collected          // a list or set of such
	keysOf             // the keys of that object
	computed           // from it in another way, so that it is missing if the field is
)

func (v value) path() string { return strings.Join(v.field, ".") }

func (v value) child(key string) value {
	v.field = append(slices.Clip(v.field), key)
	return v
}

// elements is any one element of a collection.
func (v value) elements() value {
	switch {
	case v.isField && v.relation == itself:
		return v.child("*")
	case v.isField && v.relation == collected:
		return value{field: v.field, isField: true}
	}
	return v.mapLiterals(func(collection *ast.Term) []*ast.Term {
		_, elements := membersOf(collection)
		return elements
	})
}

func (v value) keys() value {
	return v.mapLiterals(func(collection *ast.Term) []*ast.Term {
		keys, _ := membersOf(collection)
		return keys
	})
}

func (v value) mapLiterals(each func(*ast.Term) []*ast.Term) value {
	mapped := value{shared: v.shared, isData: v.isData}
	for _, literal := range v.literals {
		mapped.literals = append(mapped.literals, each(literal)...)
	}
	return mapped
}

// membersOf leaves out the keys of an array. Those of a set are its elements.
func membersOf(collection *ast.Term) (keys, elements []*ast.Term) {
	switch c := collection.Value.(type) {
	case *ast.Array:
		c.Foreach(func(element *ast.Term) { elements = append(elements, element) })
	case ast.Set:
		return c.Slice(), c.Slice()
	case ast.Object:
		c.Foreach(func(key, element *ast.Term) { keys, elements = append(keys, key), append(elements, element) })
	}
	return keys, elements
}

func (v value) texts() (texts []string) {
	for _, literal := range v.literals {
		if text, isText := literal.Value.(ast.String); isText {
			texts = append(texts, string(text))
		}
	}
	return texts
}

// text is the one text that a value is, or "".
func (v value) text() string {
	if texts := v.texts(); len(v.literals) == 1 && len(texts) == 1 {
		return texts[0]
	}
	return ""
}

// resolve also reads the helpers and comprehensions that a term uses.
func (b *body) resolve(term *ast.Term) value {
	switch t := term.Value.(type) {
	case ast.Var:
		if term.Equal(ast.InputRootDocument) {
			return value{isField: true}
		}
		return b.variables[t]
	case ast.Ref:
		return b.resolveRef(t, false)
	case *ast.ArrayComprehension:
		return b.collect(t.Term, t.Body)
	case *ast.SetComprehension:
		return b.collect(t.Term, t.Body)
	case *ast.ObjectComprehension:
		b.collect(t.Value, t.Body)
		return value{}
	}
	return value{literals: []*ast.Term{term}}
}

func (b *body) collect(each *ast.Term, exprs ast.Body) value {
	inner := b.nested(neither)
	inner.read(exprs)
	if v := inner.resolve(each); v.isField && v.relation == itself {
		return value{field: v.field, isField: true, relation: collected}
	}
	return value{}
}

// resolveRef takes tested for a reference that is a whole expression, and so must hold.
func (b *body) resolveRef(ref ast.Ref, tested bool) value {
	var v value
	rest := ref[1:]
	if ref.HasPrefix(ast.DefaultRootRef) {
		v, rest = b.resolveData(ref, tested)
	} else {
		v = b.resolve(ref[0])
	}
	for _, key := range rest {
		v = b.index(v, key, tested)
	}
	b.mentionKeys(v)
	return v
}

func (b *body) index(v value, keyTerm *ast.Term, tested bool) value {
	if b.isFree(keyTerm) {
		b.bind(keyTerm, v.keys())
		return v.elements()
	}
	key := b.resolve(keyTerm)
	switch {
	case v.isField && v.relation == itself && key.text() != "":
		return v.child(key.text())
	case key.isField && len(v.literals) > 0:
		_, isTable := v.literals[0].Value.(ast.Object) // which may have a row for a default, or for another server
		b.compare(key, v.keys(), comparison{narrows: tested || isTable, optional: isTable})
	case len(key.literals) == 1:
		return v.mapLiterals(func(collection *ast.Term) []*ast.Term {
			if found, err := collection.Value.Find(ast.Ref{key.literals[0]}); err == nil {
				return []*ast.Term{ast.NewTerm(found)}
			}
			return nil
		})
	}
	return v.elements()
}

// resolveData returns the value of the rule or data that a reference starts with, and the rest of the reference.
func (b *body) resolveData(ref ast.Ref, tested bool) (value, ast.Ref) {
	prefix := ref.StringPrefix()
	if rules := b.Compiler.GetRulesForVirtualDocument(prefix); len(rules) > 0 {
		path := rules[0].Ref().GroundPrefix()
		rest := ref[min(len(ref), len(path)):]
		return b.readHelper(rules, nil, tested && len(rest) == 0), rest
	}
	term, known := b.data[prefix.String()]
	if !known && len(prefix) > 1 {
		var found any = b.Data
		for _, key := range prefix[1:] {
			object, _ := found.(map[string]any)
			found = object[string(key.Value.(ast.String))]
		}
		if converted, err := ast.InterfaceToValue(found); err == nil && found != nil {
			term = ast.NewTerm(converted)
		}
		b.data[prefix.String()] = term
	}
	if term == nil {
		return value{}, ref[len(prefix):]
	}
	return value{literals: []*ast.Term{term}, shared: true, isData: true}, ref[len(prefix):]
}

func (b *body) isFree(term *ast.Term) bool {
	variable, isVariable := term.Value.(ast.Var)
	_, isBound := b.variables[variable]
	return isVariable && !isBound && !ast.RootDocumentNames.Contains(term)
}

// bind gives a variable its value. Those inside a pattern such as [a, b] get none that is known.
func (b *body) bind(term *ast.Term, v value) {
	if b.isFree(term) {
		b.variables[term.Value.(ast.Var)] = v
		return
	}
	for variable := range term.Vars() {
		if b.isFree(ast.NewTerm(variable)) {
			b.variables[variable] = value{}
		}
	}
}
