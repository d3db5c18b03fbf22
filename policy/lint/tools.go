package lint

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

func (c *comparer) upstreamsIn(s *scope) (inside, outside []*Upstream) {
	patterns := s.nearest(upstreamsOf)
	for i := range c.Upstreams {
		upstream := &c.Upstreams[i]
		if patterns == nil || slices.ContainsFunc(patterns, func(n name) bool { return n.fits(upstream.Name) }) {
			inside = append(inside, upstream)
		} else {
			outside = append(outside, upstream)
		}
	}
	return inside, outside
}

// selects follows rego/lib/match.rego.
func (u *Upstream) selects(n name, tool *Tool) bool {
	mayBePrefixed := n.selector && u.Prefix != "" && strings.HasPrefix(n.text, u.Prefix)
	return n.fits(tool.Name) || tool.Action != "" && n.fits(tool.Action) || mayBePrefixed && (n.text == tool.Prefixed || n.fits(u.Prefix+tool.Name))
}

func (u *Upstream) has(n name) bool {
	for i := range u.Tools {
		if u.selects(n, &u.Tools[i]) {
			return true
		}
	}
	return slices.ContainsFunc(u.Expected, func(tool string) bool { return u.selects(n, &Tool{Name: tool}) }) || slices.ContainsFunc(u.Actions, n.fits)
}

func (c *comparer) checkTool(m mention) {
	inside, outside := c.upstreamsIn(m.scope)
	has := func(u *Upstream) bool { return u.has(m.name) }
	if len(inside) == 0 || slices.ContainsFunc(inside, has) || m.scope.any(func(s *scope) bool { return s.otherMethod }) && m.optional {
		return
	}
	var known, names, unseen []string
	mayBeOthers := false
	// While an upstream may have any name, one that a profile merely knows is too little to go by.
	isBlind := slices.ContainsFunc(inside, func(u *Upstream) bool { return len(u.Tools)+len(u.Expected) == 0 })
	for _, upstream := range inside {
		if names, mayBeOthers = append(names, upstream.Name), mayBeOthers || upstream.AnyAction; !isBlind {
			known = slices.Concat(known, upstream.Expected, upstream.Actions)
		}
		if len(upstream.Tools) == 0 {
			unseen = append(unseen, upstream.Name)
		}
		for _, tool := range upstream.Tools {
			if known = append(known, tool.Name); m.selector && upstream.Prefix != "" && strings.HasPrefix(m.text, upstream.Prefix) {
				known = append(known, tool.Prefixed)
			}
		}
	}
	c.compared += len(known)
	missing := "no tool fits %q"
	if outside != nil {
		missing = "no tool of " + strings.Join(names, " or ") + " fits %q"
	}
	if i := slices.IndexFunc(outside, has); i >= 0 && unseen == nil && m.pattern == nil && !m.optional {
		// One list may be copied to each upstream's entry.
		othersFit := slices.ContainsFunc(m.beside, func(text string) bool {
			return slices.ContainsFunc(inside, func(u *Upstream) bool { return u.has(name{text: text, selector: true}) })
		})
		c.found.add(m.at, !othersFit, missing+"; did you mean the upstream %q?", m.text, outside[i].Name)
		return
	}
	if !m.isGlob && m.pattern == nil && slices.ContainsFunc(known, glob(m.text).fits) {
		c.found.add(m.at, true, "%q is compared letter for letter; did you mean match.tool([%[1]q]), from data.postern.lib.match?", m.text)
		return
	}
	if !m.selector {
		known = append(known, Methods...)
	}
	if unseen != nil && len(unseen) < len(inside) {
		missing += ", though those of " + strings.Join(unseen, " and ") + " have not been seen yet"
	}
	c.report(m, missing, cmp.Or(unqualified(m.name, inside, known), nearest(m.name, known)), mayBeOthers || len(unseen) == len(inside))
}

// checkRisk reports an entry whose tools are all less risky than it asks for.
func (c *comparer) checkRisk(m mention) {
	tools := c.toolsIn(m.scope)
	if tools != nil && !c.mayHaveOtherTools(m.scope) && !slices.ContainsFunc(tools, func(tool *Tool) bool { return slices.Contains([]string{"", m.text, "destructive"}, tool.Risk) }) {
		c.found.add(m.at, false, "no tool that this is for has the risk %s: that of %s is %s", m.text, tools[0].Name, tools[0].Risk)
	}
}

var separators = regexp.MustCompile(`[\s|]+`)

// unqualified finds a tool's own name behind that of its upstream, as in files.write_file or mcp__postern__write_file, or among several.
func unqualified(n name, upstreams []*Upstream, known []string) string {
	if n.pattern != nil && !n.isGlob {
		return ""
	}
	tries := separators.Split(n.text, -1)
	if i := strings.LastIndex(n.text, "__"); i >= 0 {
		tries = append(tries, n.text[i+2:])
	}
	for _, upstream := range upstreams {
		for _, text := range slices.Clone(tries) {
			for _, tool := range upstream.Tools {
				if tool.Prefixed == text && !n.selector {
					return tool.Name
				}
			}
			if rest, found := strings.CutPrefix(text, upstream.Prefix); found {
				tries = append(tries, rest)
			}
			if rest, found := strings.CutPrefix(text, upstream.Name); found {
				tries = append(tries, strings.TrimLeft(rest, "_-./:"))
			}
		}
		tries = slices.Compact(slices.Sorted(slices.Values(tries)))
	}
	for _, text := range tries {
		if text != n.text && strings.Trim(text, "*") != "" && slices.ContainsFunc(known, glob(text).fits) {
			return text
		}
	}
	return ""
}

// toolsIn returns the tools that a scope is for. It is nil if there may be others, whose arguments are unknown.
func (c *comparer) toolsIn(s *scope) []*Tool {
	tools, done := c.scoped[s]
	if done {
		return tools
	}
	inside, _ := c.upstreamsIn(s)
	patterns := s.nearest(toolsOf)
	for _, upstream := range inside {
		for i := range upstream.Tools {
			if tool := &upstream.Tools[i]; patterns == nil || slices.ContainsFunc(patterns, func(n name) bool { return upstream.selects(n, tool) }) {
				tools = append(tools, tool)
			}
		}
	}
	if s.any(func(s *scope) bool { return s.otherMethod }) {
		tools = nil
	}
	c.scoped[s] = tools
	return tools
}

// mayHaveOtherTools reports whether a scope also names a tool or an action whose arguments are unknown.
func (c *comparer) mayHaveOtherTools(s *scope) bool {
	inside, _ := c.upstreamsIn(s)
	patterns := s.nearest(toolsOf)
	if patterns == nil {
		return slices.ContainsFunc(inside, func(u *Upstream) bool { return len(u.Tools) == 0 || u.Actions != nil })
	}
	return slices.ContainsFunc(patterns, func(n name) bool {
		return !slices.ContainsFunc(inside, func(u *Upstream) bool {
			return slices.ContainsFunc(u.Tools, func(tool Tool) bool { return u.selects(n, &tool) })
		})
	})
}
