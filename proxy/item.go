package proxy

import (
	"regexp"
	"sync"

	"github.com/yosida95/uritemplate/v3"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/schema"
)

// kind is one of the lists that an app has.
type kind int

const (
	tools kind = iota
	prompts
	resources
	templates
)

var kinds = [...]struct {
	method string
	field  string // of the result
	key    string // what names an item
	noun   string // as postern.list sees it
}{
	tools:     {wire.ListTools, "tools", "name", "tool"},
	prompts:   {wire.ListPrompts, "prompts", "name", "prompt"},
	resources: {wire.ListResources, "resources", "uri", "resource"},
	templates: {wire.ListTemplates, "resourceTemplates", "uriTemplate", "resource"},
}

func kindListedBy(method string) (kind, bool) {
	for k := range kinds {
		if kinds[k].method == method {
			return kind(k), true
		}
	}
	return 0, false
}

// item is one tool, prompt, resource or template, as the app lists it. It never changes.
type item struct {
	name       string // the app's own name or URI for it
	exposed    string // the clients'
	raw        []byte
	forPolicy  []byte // always has a name
	definition wire.Object

	annotations []byte
	pinned      []byte // what of a tool must stay the same
	schema      func() (*schema.Schema, error)
	pattern     func() *regexp.Regexp // of a template; nil if it is malformed

	loosePattern func() *regexp.Regexp
}

// newItem returns nil for something that has no name to be used by.
func (r *route) newItem(k kind, raw []byte) *item {
	definition := wire.ObjectOf(raw)
	name := definition.String(kinds[k].key)
	if name == "" {
		return nil
	}
	it := &item{name: name, exposed: r.exposedAs(k, name), raw: raw, forPolicy: raw, definition: definition}
	if definition.String("name") == "" {
		it.forPolicy = definition.With("name", wire.Quote(name)).Bytes()
	}
	switch k {
	case tools:
		if annotations := definition.Get("annotations"); wire.IsObject(annotations) {
			it.annotations = annotations
		}
		// Apps list these two differently in each era.
		pinned := definition.Without("execution")
		if pinned.Object("outputSchema").String("type") != "object" {
			pinned = pinned.Without("outputSchema")
		}
		it.pinned = canonical(pinned.Bytes())
		it.schema = sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(definition.Value("inputSchema")) })
	case templates:
		it.pattern = sync.OnceValue(func() *regexp.Regexp { return patternOf(name) })
		it.loosePattern = sync.OnceValue(func() *regexp.Regexp { return loosePatternOf(name) })
	}
	return it
}

func (r *route) exposedAs(k kind, name string) string {
	if k == tools || k == prompts {
		return r.exposed(name)
	}
	return name
}

func patternOf(template string) (pattern *regexp.Regexp) {
	defer func() { _ = recover() }() // the library panics where a template makes too large a pattern
	parsed, err := uritemplate.New(template)
	if err != nil {
		return nil
	}
	return parsed.Regexp()
}

func (it *item) matches(uri string) bool {
	pattern := it.pattern()
	return pattern != nil && pattern.MatchString(uri)
}
