package lint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Seen is what a server is configured with, and has met.
type Seen struct {
	Upstreams                  []Upstream
	Profiles, Sources, Issuers []string
	Paths                      []string // of the operations of REST apps
	// HasCallers is false where there is no store to ask. The next four are then unknown, rather than empty.
	HasCallers                          bool
	Callers, Groups, Emails, Attributes []string
}

// Upstream has no tools until the server has reached it.
type Upstream struct {
	Name, Profile, Prefix string
	Tools                 []Tool
	// Expected are the tools that its profile knows, until it has listed its own.
	Expected []string
	// Actions are further names that its profile maps calls to.
	Actions []string
	// AnyAction is true if its profile may make up other names too.
	AnyAction bool
}

// Tool is one that an upstream lists, or once did.
type Tool struct {
	Name     string
	Prefixed string // as clients see it
	Action   string // that its profile maps it to
	Risk     string // "" if its arguments may change that
	Schemas  []json.RawMessage
}

var (
	annotations = []string{"title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"}
	flowMarks   = []name{{text: "untrusted"}, {text: "private"}, glob("private:*")}
)

// comparer holds one policy's names against what one server has seen.
type comparer struct {
	*Names
	Seen
	found    findings
	compared int
	sets     map[kind]map[string]bool
	schemas  map[*Tool][]schema
	scoped   map[*scope][]*Tool
}

// Compare returns the mistakes first. It stops at 200 findings of each sort.
func (n *Names) Compare(seen Seen) []Finding {
	c := &comparer{Names: n, Seen: seen, sets: map[kind]map[string]bool{}, schemas: map[*Tool][]schema{}, scoped: map[*scope][]*Tool{}}
	c.found.list = slices.Clone(n.slips.list)
mentions:
	for _, m := range n.mentions {
		switch {
		case c.compared > maxCompared:
			c.found.add(m.at, false, "the names from here on were not checked, since too many before them fit nothing")
			break mentions
		case m.use.mustBeGiven:
			c.checkGiven(m)
		case slices.Contains(n.expected, m.prefix+m.text):
		case m.kind == riskKind:
			c.checkRisk(m)
		case m.kind == toolKind:
			c.checkTool(m)
		case m.kind == argumentKind:
			c.checkArgument(m)
		default:
			c.checkName(m)
		}
	}
	var mistakes, doubts []Finding
	for i, f := range c.found.list {
		if f.Mistake && len(mistakes) < maxFindings {
			mistakes = append(mistakes, f)
		} else if !f.Mistake && (len(doubts) < maxFindings || c.compared > maxCompared && i == len(c.found.list)-1) {
			doubts = append(doubts, f)
		}
	}
	return append(mistakes, doubts...)
}

// maxCompared bounds the pairs of names in which near misses are looked for, which is the slow part.
const maxCompared = 2_000_000

// known returns the names of a kind, whether there may be others, and how to say that one is not among them.
func (c *comparer) known(k kind) (names []string, mayBeOthers bool, missing string) {
	switch k {
	case upstreamKind:
		for _, upstream := range c.Upstreams {
			names = append(names, upstream.Name)
		}
		return names, names == nil, "no upstream fits %q"
	case operationKind:
		return c.Paths, c.Paths == nil, "no operation has the path %q, as its document writes it"
	case profileKind:
		return c.Profiles, false, "there is no profile %q"
	case sourceKind:
		return c.Sources, false, "no source fits %q"
	case issuerKind:
		return c.Issuers, false, "auth.issuers has no %q"
	case callerKind:
		return c.Callers, !c.HasCallers, "no caller seen so far fits %q"
	case groupKind:
		return c.Groups, !c.HasCallers, "no caller seen so far is in %q"
	case emailKind:
		return c.Emails, !c.HasCallers, "nobody seen so far has the address %q"
	case attributeKind:
		return c.Attributes, true, "no caller seen so far has the attribute %q"
	case annotationKind:
		return annotations, true, "MCP has no annotation %q"
	}
	made, missing := c.made[k], "no lookup rule is named %q"
	if k == markKind {
		made, missing = slices.Concat(made, flowMarks), "no rule sets the mark %q"
	}
	for _, n := range made {
		if mayBeOthers = mayBeOthers || n.text == "*"; n.pattern == nil {
			names = append(names, n.text)
		}
	}
	return names, mayBeOthers, missing
}

func (c *comparer) checkName(m mention) {
	known, mayBeOthers, missing := c.known(m.kind)
	if c.sets[m.kind] == nil {
		c.sets[m.kind] = map[string]bool{}
		for _, each := range known {
			c.sets[m.kind][each] = true
		}
	}
	n := m.name
	if m.kind == emailKind && n.selector {
		n = selector(strings.ToLower(n.text))
	}
	if c.sets[m.kind][n.text] || n.pattern != nil && slices.ContainsFunc(known, n.fits) {
		return
	}
	switch c.compared += len(known); {
	case m.kind == markKind && strings.HasPrefix(n.text, "private:"), m.kind == callerKind && n.text == "postern":
	case m.kind == operationKind && n.pattern == nil:
		c.report(m, missing, cmp.Or(nearestTemplate(n.text, known), nearest(n, known)), mayBeOthers)
	case m.kind == callerKind:
		c.report(m, missing, c.nearestCaller(n), mayBeOthers)
	case m.kind == emailKind && n.pattern == nil:
		// Colleagues' addresses are alike, so only the domain can be told to be wrong.
		c.report(m, missing, nearestAddress(n.text, known), mayBeOthers)
	default:
		c.report(m, missing, cmp.Or(nearest(n, known), c.nearestGroup(m)), mayBeOthers)
	}
}

// nearestCaller compares what follows the kind, and also looks under the other kinds.
func (c *comparer) nearestCaller(n name) string {
	kind, rest, _ := strings.Cut(n.text, ":")
	var sameKind []string
	for _, id := range c.Callers {
		otherKind, otherRest, _ := strings.Cut(id, ":")
		switch _, subject, _ := strings.Cut(rest, "#"); {
		case rest != "" && otherRest == rest:
			return id
		case kind == "oidc" && subject != "" && strings.HasSuffix(id, "#"+subject) && slips(n.text, id) < notNear:
			return id // subjects are alike, so only the issuer can be told to be wrong
		case kind == otherKind && kind != "oidc":
			sameKind = append(sameKind, otherRest)
		}
	}
	if _, subject, _ := strings.Cut(rest, "#"); n.selector && slices.Contains(c.Emails, strings.ToLower(subject)) {
		return "email:" + subject
	}
	stem := name{text: rest}
	if n.isGlob {
		stem = glob(rest)
	}
	if meant := nearest(stem, sameKind); meant != "" && (n.isGlob || n.pattern == nil) {
		return kind + ":" + meant
	}
	if n.selector && slices.Contains(c.Groups, rest) {
		return "group:" + rest
	}
	return ""
}

func nearestAddress(address string, known []string) string {
	user, domain, _ := strings.Cut(address, "@")
	for _, other := range known {
		otherUser, otherDomain, _ := strings.Cut(other, "@")
		if user == otherUser && slips(domain, otherDomain) < notNear || domain == otherDomain && len(user) >= 6 && slips(user, otherUser) <= 1 {
			return other
		}
	}
	return ""
}

// nearestGroup finds a group's name among several that were written as one, or at the end of a path such as /staff/interns.
func (c *comparer) nearestGroup(m mention) string {
	if m.kind != groupKind || m.pattern != nil {
		return ""
	}
	first, _, isList := strings.Cut(m.text, ",")
	for _, group := range c.Groups {
		if isList && group == first || strings.HasSuffix(group, "/"+m.text) {
			return group
		}
	}
	return ""
}

// report notes a name that fits nothing. It is a mistake if another was meant, unless its list has that one too.
func (c *comparer) report(m mention, missing, meant string, mayBeOthers bool) {
	message := fmt.Sprintf(missing, m.prefix+m.text)
	if meant != "" && m.kind != callerKind {
		meant = m.prefix + meant
	}
	switch {
	case meant != "" && !slices.Contains(m.beside, meant):
		c.found.add(m.at, true, "%s%s", message, didYouMean(meant))
	case !mayBeOthers && !m.optional:
		c.found.add(m.at, false, "%s", message)
	}
}
