package lint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// argumentUse is what a mention does with an argument, or with a value in another open object.
type argumentUse struct {
	path  []string // with * for any key or index
	field string   // the whole of it, below input

	mustBeGiven bool // a guard tests it with !=
	against     any  // a literal that it is compared with
	ordered     bool
	hasDefault  bool
}

// methodParams are what input.action.arguments has for methods other than tools/call.
var methodParams = []string{"uri", "name", "arguments", "cursor", "ref", "argument", "level", "taskId"}

func (c *comparer) checkArgument(m mention) {
	tools, path := c.toolsIn(m.scope), m.use.path
	isAnyTool := m.scope.nearest(toolsOf) == nil
	var found []schema
	var furthest miss
	isOpen := c.mayHaveOtherTools(m.scope) || isAnyTool && !m.selector && slices.Contains(methodParams, path[0])
	for _, tool := range tools {
		for _, root := range c.schemasOf(tool) {
			at, missed := root.follow(path, m.selector)
			found, isOpen = append(found, at...), isOpen || missed.isOpen
			if missed.depth > furthest.depth {
				furthest = missed
			} else if missed.depth == furthest.depth {
				furthest.keys, furthest.isList = append(furthest.keys, missed.keys...), furthest.isList || missed.isList
			}
		}
	}
	if found != nil || tools == nil {
		c.checkValue(m, found)
		return
	}
	m.text = strings.Join(path, ".")
	if slices.Contains(c.expected, m.text) || isAnyTool && !m.selector && slices.Contains(methodParams, path[0]) {
		return
	}
	mended := slices.Clone(path)
	if furthest.isList {
		mended = slices.Insert(mended, furthest.depth, "*")
	} else if mended[furthest.depth] = nearest(name{text: path[furthest.depth]}, furthest.keys); mended[furthest.depth] == "" {
		mended = nil
	}
	missing := "no tool that this is for has the argument %q"
	if len(tools) == 1 {
		missing = strings.ReplaceAll(tools[0].Name, "%", "%%") + " has no argument %q"
	}
	c.report(m, missing, strings.Join(mended, "."), isOpen || furthest.keys == nil)
}

// checkValue compares a literal with what the schemas say of an argument.
func (c *comparer) checkValue(m mention, schemas []schema) {
	if m.use.against == nil {
		return
	}
	text, isText := m.use.against.(string)
	written, _ := json.Marshal(m.use.against) // it came from JSON
	argument := strings.Join(m.use.path, ".")
	types, choices := valuesOf(schemas)
	_, notNumeric := strconv.ParseFloat(text, 64)
	switch {
	case m.use.hasDefault, slices.Contains(c.expected, text):
	case types != nil && !slices.Contains(types, typeOf(m.use.against)):
		c.found.add(m.at, true, "the argument %s is of the type %s, and is compared with the %s %s", argument, strings.Join(types, " or "), typeOf(m.use.against), written)
	case m.use.ordered && isText && notNumeric == nil:
		c.found.add(m.at, false, "%s is text, which is ordered letter by letter; write %s, and to_number around an argument that is text", written, text)
	case choices != nil && isText && !m.use.ordered && !slices.Contains(choices, text):
		meant := nearest(name{text: text}, choices)
		c.found.add(m.at, meant != "", "the argument %s is never %s%s", argument, written, cmp.Or(didYouMean(meant), fmt.Sprintf("; it is one of %.40q", choices[:min(len(choices), 10)])))
	}
}

func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	}
	return "number"
}

// checkGiven reports a guard that tests with != what a call may leave out, since Rego then drops the rule.
func (c *comparer) checkGiven(m mention) {
	isTested := func(s *scope) bool {
		return slices.ContainsFunc(s.present, func(path string) bool { return strings.HasPrefix(path+".", m.use.field+".") })
	}
	alsoCovers := func(other *scope) bool {
		theirs := other.nearest(toolsOf)
		return theirs == nil || slices.ContainsFunc(m.scope.nearest(toolsOf), func(ours name) bool {
			return slices.ContainsFunc(theirs, func(n name) bool { return n.fits(ours.text) })
		})
	}
	if m.kind == lookupKind && len(m.use.path) == 1 || m.scope.any(isTested) || slices.ContainsFunc(c.caught[m.use.field], alsoCovers) {
		return
	}
	if tools := c.toolsIn(m.scope); m.kind == argumentKind && tools != nil && !slices.ContainsFunc(tools, func(tool *Tool) bool {
		return slices.ContainsFunc(c.schemasOf(tool), func(root schema) bool { return !root.requires(m.use.path) })
	}) {
		return
	}
	field := "input." + strings.ReplaceAll(m.use.field, ".*", "[_]")
	c.found.add(m.at, false, "!= does not hold when %s is missing, so such a call passes; write: not %s == VALUE", field, field)
}

func (c *comparer) schemasOf(tool *Tool) []schema {
	if c.schemas[tool] == nil {
		for _, text := range tool.Schemas {
			var root map[string]any
			_ = json.Unmarshal(text, &root) // then it has no arguments
			c.schemas[tool] = append(c.schemas[tool], schema{root, root})
		}
	}
	return c.schemas[tool]
}
