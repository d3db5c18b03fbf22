package lint

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// maxVisits bounds the helpers that are read for one rule, since each is read again wherever it is used.
const maxVisits = 200

// leaning says what it does to a call if a body holds.
type leaning int

const (
	stops   leaning = 1
	neither leaning = 0
	lets    leaning = -1
)

// body reads compiled expressions in their order, in which each variable has its value before it is used.
type body struct {
	*reader
	stage     string
	leaning   leaning
	scope     *scope
	variables map[ast.Var]value
	at        *ast.Location // of the expression in hand
}

func (r *reader) readRules() {
	// Helpers come last, as most will have been read by then, along with what their users say of the call.
	for _, asked := range []bool{true, false} {
		for _, module := range r.Modules {
			for _, rule := range module.Rules {
				if stage := r.StageOf(rule); asked == (stage != "") && !r.reached[rule] {
					r.readRule(rule, stage)
				}
			}
		}
	}
}

func (r *reader) readRule(rule *ast.Rule, stage string) {
	effect := rule.Head.Ref()[0].String()
	lean := stops
	switch {
	case stage == "", effect == "lookup", effect == "action", effect == "annotations", effect == "secret_arguments":
		lean = neither
	case effect == "allow", effect == "role", effect == "unmasked":
		lean = lets
	}
	r.visits = 0
	for branch := rule; branch != nil; branch = branch.Else {
		b := &body{reader: r, stage: stage, leaning: lean, scope: &scope{}, variables: map[ast.Var]value{}}
		b.readDefinition(branch, nil)
		if effect == "mark" && stage != "" {
			b.noteMarks(branch)
		}
	}
}

// readDefinition returns the definition's value, or its element if it is that of a set.
func (b *body) readDefinition(rule *ast.Rule, arguments []value) value {
	b.reached[rule], b.at = true, rule.Location
	for i, parameter := range rule.Head.Args {
		var given value
		if i < len(arguments) {
			given = arguments[i]
		}
		b.bind(parameter, given)
	}
	b.read(rule.Body)
	if rule.Head.Value == nil {
		return b.resolve(rule.Head.Key)
	}
	return b.resolve(rule.Head.Value)
}

// readHelper returns a helper's value. One that is tested, and so must hold, narrows the scope by what all its definitions say.
func (b *body) readHelper(rules []*ast.Rule, arguments []value, tested bool) value {
	var results []value
	var scopes []*scope
	for _, rule := range rules {
		if b.visits++; b.visits > maxVisits || !slices.Contains(b.Modules, rule.Module) {
			return value{}
		}
		for branch := rule; branch != nil; branch = branch.Else {
			if tested && branch.Default && branch.Head.Value.Value == ast.Boolean(false) {
				continue
			}
			inner := &body{reader: b.reader, stage: b.stage, scope: &scope{parent: b.scope}, variables: map[ast.Var]value{}}
			if tested || rule.Head.Value == nil {
				inner.leaning = b.leaning
			}
			results, scopes = append(results, inner.readDefinition(branch, arguments)), append(scopes, inner.scope)
		}
	}
	if tested {
		b.scope.narrowToAnyOf(scopes)
	}
	if len(rules) == 0 {
		return value{}
	}
	return joined(rules[0].Head, results)
}

func (s *scope) narrowToAnyOf(alternatives []*scope) {
	join := func(of func(*scope) []name) (all []name) {
		for _, alternative := range alternatives {
			if len(of(alternative)) == 0 {
				return nil
			}
			all = append(all, of(alternative)...)
		}
		return all
	}
	s.tools, s.upstreams = append(s.tools, join(toolsOf)...), append(s.upstreams, join(upstreamsOf)...)
	for _, alternative := range alternatives {
		s.present, s.otherMethod = append(s.present, alternative.present...), s.otherMethod || alternative.otherMethod
	}
}

func joined(head *ast.Head, results []value) value {
	isSet := head.RuleKind() == ast.MultiValue
	if !head.Ref().IsGround() {
		return value{}
	}
	if len(results) == 1 && results[0].isField && !isSet {
		return results[0]
	}
	all := value{shared: true}
	for _, result := range results {
		all.literals, all.isData = append(all.literals, result.literals...), all.isData || result.isData
	}
	if isSet {
		all.literals = []*ast.Term{ast.SetTerm(all.literals...)}
	}
	return all
}

// nested is for a body inside this one, which says nothing about the calls that this one is for.
func (b *body) nested(lean leaning) *body {
	inner := *b
	inner.leaning, inner.scope, inner.variables = lean, &scope{parent: b.scope}, maps.Clone(b.variables)
	return &inner
}

func (b *body) read(exprs ast.Body) {
	for _, expr := range exprs {
		if expr.Location != nil {
			b.at = expr.Location
		}
		switch {
		case expr.With != nil: // its input is another
			for variable := range expr.Vars(ast.VarVisitorParams{SkipClosures: true, SkipRefCallHead: true}) {
				b.bind(ast.NewTerm(variable), value{})
			}
		case expr.Negated:
			b.readNegated(ast.Body{expr.Complement()})
		default:
			b.readExpr(expr)
		}
	}
}

func (b *body) readNegated(exprs ast.Body) {
	inner := b.nested(-b.leaning)
	inner.read(exprs)
	if b.leaning == stops {
		for _, path := range inner.scope.present {
			b.names.caught[path] = append(b.names.caught[path], b.scope)
		}
	}
}

func (b *body) readExpr(expr *ast.Expr) {
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		if ref, isRef := terms.Value.(ast.Ref); isRef {
			b.notePresent(b.resolveRef(ref, true))
		} else {
			b.notePresent(b.resolve(terms))
		}
	case []*ast.Term:
		b.readCall(expr.Operator(), terms[1:])
	case *ast.Not:
		b.readNegated(terms.Body)
	case *ast.Every:
		inner, domain := b.nested(b.leaning), b.resolve(terms.Domain)
		if terms.Key != nil {
			inner.bind(terms.Key, domain.keys())
		}
		inner.bind(terms.Value, domain.elements())
		inner.read(terms.Body)
	case *ast.LogicalAnd:
		b.read(slices.Concat(terms.Lhs, terms.Rhs))
	case *ast.LogicalOr:
		left, right := b.nested(b.leaning), b.nested(b.leaning)
		left.read(terms.Lhs)
		right.read(terms.Rhs)
		b.scope.narrowToAnyOf([]*scope{left.scope, right.scope})
	}
}

func (b *body) notePresent(v value) {
	if v.isField {
		b.scope.present = append(b.scope.present, v.path())
	}
}

// noteMarks records the names that a rule gives its marks. One that is computed may be any.
func (b *body) noteMarks(rule *ast.Rule) {
	var names []name
	ast.WalkTerms(rule, func(term *ast.Term) bool {
		if object, isObject := term.Value.(ast.Object); isObject && object.Get(ast.InternedTerm("name")) != nil && object.Get(ast.InternedTerm("for")) != nil {
			texts := b.resolve(object.Get(ast.InternedTerm("name"))).texts()
			for _, text := range texts {
				names = append(names, name{text: text})
			}
			if texts == nil {
				names = append(names, glob("*"))
			}
		}
		return false
	})
	if names == nil {
		names = []name{glob("*")}
	}
	b.names.made[markKind] = append(b.names.made[markKind], names...)
}

// readLookups takes in the shipped profiles' too, whose results a team's rule may read.
func (r *reader) readLookups() {
	for _, rule := range r.Compiler.GetRules(ast.MustParseRef("data.postern.request.lookup")) {
		made := glob("*")
		if ref := rule.Head.Ref(); len(ref) > 1 {
			if text, isText := ref[1].Value.(ast.String); isText {
				made = name{text: string(text)}
			}
		}
		r.names.made[lookupKind] = append(r.names.made[lookupKind], made)
	}
}

func (b *body) place(literal *ast.Term) Place {
	at := b.at
	if literal != nil && literal.Location != nil && literal.Location.File != "" {
		at = literal.Location
	}
	return Place{File: at.File, Line: at.Row}
}
