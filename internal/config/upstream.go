package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

// upstreamTypes makes the keys of each type of upstream. A type has a file of
// its own, like mcp.go, and a line here.
var upstreamTypes = map[string]func() App{
	"mcp":       func() App { return new(MCP) },
	"kangentic": func() App { return new(Kangentic) },
	"nats":      func() App { return new(NATS) },
	"kanna":     func() App { return new(Kanna) },
}

// App is a pointer to the keys that belong to one type of upstream, such as [*MCP].
type App interface {
	checker
	// Secrets lists the credentials among the keys, which are always masked.
	Secrets() []string
}

// Upstream is one app behind Postern. Equal entries are [reflect.DeepEqual].
type Upstream struct {
	Type    string `yaml:"type"`
	Profile string `yaml:"profile"` // defaults to Type
	Prefix  string `yaml:"prefix"`
	// CallTimeout is how long one call may take. Zero leaves it to the proxy.
	CallTimeout time.Duration `yaml:"call_timeout"`
	App         App
}

// Upstreams holds the upstreams by name.
type Upstreams map[string]Upstream

// Names returns the upstreams' names in order.
func (u Upstreams) Names() []string {
	return slices.Sorted(maps.Keys(u))
}

var (
	upstreamName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,63}$`)
	toolPrefix   = regexp.MustCompile(`^[\w-]{0,24}$`)
)

func (u *Upstream) decode(n *node, at place) {
	if !isMapping(n, at) {
		return
	}
	if name := strings.TrimPrefix(at.path, "upstreams."); !upstreamName.MatchString(name) {
		at.fail("the name becomes part of a URL; use up to 64 letters, digits, - and _, starting with a letter or digit")
	}
	types := slices.Sorted(maps.Keys(upstreamTypes))
	i := slices.IndexFunc(n.entries, func(e entry) bool { return e.key == "type" })
	if i < 0 {
		at.key("type").fail("this is missing; %s", suggest("", types))
		return
	}
	typeAt := at.enter(n.entries[i])
	decode(n.entries[i].value, reflect.ValueOf(&u.Type).Elem(), typeAt, false)
	newApp := upstreamTypes[strings.ToLower(u.Type)]
	if newApp == nil {
		typeAt.fail("unknown type; %s", suggest(u.Type, types))
		return
	}
	if at.withoutApps {
		own := keysOf(reflect.TypeFor[Upstream]())
		n.entries = slices.DeleteFunc(n.entries, func(e entry) bool { return !slices.Contains(own, e.key) })
		decodeStructs(n, at, reflect.ValueOf(u).Elem())
		return
	}
	u.App = newApp()
	decodeStructs(n, at, reflect.ValueOf(u).Elem(), reflect.ValueOf(u.App).Elem())
}

func (u *Upstream) check(at place) {
	u.Type = strings.ToLower(u.Type)
	if u.Profile == "" {
		u.Profile = u.Type
	}
	if !toolPrefix.MatchString(u.Prefix) {
		at.key("prefix").fail("clients refuse other tool names; use up to 24 letters, digits, - and _")
	}
}

// ProfileMistake words a mistake in an upstream's profile like any other in the file.
func (c *Config) ProfileMistake(upstream, message string) error {
	return c.Mistake(message, "upstreams", upstream, "profile")
}
