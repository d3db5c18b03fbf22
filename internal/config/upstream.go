package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Types makes the empty keys of each type of upstream, by the type's name.
type Types map[string]func() App

// App is a pointer to the keys that belong to one type of upstream.
type App Section

// Upstream is one app behind Postern. Equal entries are [reflect.DeepEqual].
type Upstream struct {
	Type    string `yaml:"type"`
	Profile string `yaml:"profile"` // defaults to Type
	Prefix  string `yaml:"prefix"`
	// CallTimeout is how long one call may take. Zero leaves it to the proxy.
	CallTimeout time.Duration `yaml:"call_timeout"`
	// Search has the tools found by words, and not listed. Nil leaves it to [Upstream.SearchFrom].
	Search *bool `yaml:"search"`
	App    App
}

// Some clients take no more tools than this from all their servers together.
const mostListedOperations = 40

// SearchFrom is the number of tools from which the upstream has search, or zero if it never has.
func (u *Upstream) SearchFrom() int {
	switch {
	case u.Search != nil && *u.Search:
		return 1
	case u.Search == nil && u.Type == "openapi":
		return mostListedOperations + 1
	}
	return 0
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

func (u *Upstream) decode(n *node, at Position) {
	if !isMapping(n, at) {
		return
	}
	if name := strings.TrimPrefix(at.path, "upstreams."); !upstreamName.MatchString(name) {
		at.Fail("the name becomes part of a URL; use up to 64 letters, digits, - and _, starting with a letter or digit")
	}
	types := slices.Sorted(maps.Keys(at.types))
	i := slices.IndexFunc(n.entries, func(e entry) bool { return e.key == "type" })
	if i < 0 {
		at.Key("type").Fail("this is missing; %s", Suggest("", types))
		return
	}
	typeAt := at.enter(n.entries[i])
	decode(n.entries[i].value, reflect.ValueOf(&u.Type).Elem(), typeAt, false)
	newApp := at.types[strings.ToLower(u.Type)]
	if newApp == nil {
		typeAt.Fail("unknown type; %s", Suggest(u.Type, types))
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

// Check implements [Section].
func (u *Upstream) Check(at Position) {
	u.Type = strings.ToLower(u.Type)
	if u.Profile == "" {
		u.Profile = u.Type
	}
	if !toolPrefix.MatchString(u.Prefix) {
		at.Key("prefix").Fail("clients refuse other tool names; use up to 24 letters, digits, - and _")
	}
}
