package config

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
)

// InboxName is the upstream, and the profile, that serves the agents' tools while there are sources.
const InboxName = "inbox"

// Inbox is the app of that upstream. No file names it.
type Inbox struct{}

// Check implements [Section].
func (*Inbox) Check(Position) {}

// completeSources ties the sources to their upstreams, adds the inbox's, and tells the policy of them.
func (c *Config) completeSources(at Position) {
	settings := wire.ObjectOf(c.Policy.Settings)
	if settings.Object(InboxName).Get("sources") != nil {
		at.Key("policy").Key("settings").Key(InboxName).Key("sources").Fail("Postern fills this in; write a source's own values under sources.NAME.guardrails")
	}
	if len(c.Sources) == 0 || len(c.Upstreams) == 0 {
		return
	}
	var described wire.Object
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		s, here := c.Sources[name], at.Key("sources").Key(name)
		c.checkUpstreamName(s.Upstream, here.Key("upstream"))
		if app, ok := c.Upstreams[s.Upstream].App.(interface{ HasPerCaller() bool }); ok && app.HasPerCaller() {
			here.Key("upstream").Fail("with per_caller a source has no account there; name an upstream that has credentials of its own")
		}
		c.refuseTwins(s, at)
		if keys, err := json.Marshal(c.Upstreams[s.Upstream].App); err == nil {
			s.AppDigest = fmt.Sprintf("%.4x", sha256.Sum256(keys)) // too short to tell anything of a secret
		}
		if s.Handler != nil {
			if s.Handler.Upstream == "" {
				s.Handler.Upstream = c.onlyKanna()
			}
			c.checkUpstreamName(s.Handler.Upstream, here.Key("handler").Key("upstream"))
		}
		described = described.With(name, wire.Object{}.With("upstream", wire.Quote(s.Upstream)).
			With("sending_tools", wire.Strings(s.SendingTools)).With("guardrails", s.Guardrails).Bytes())
	}
	if given := settings.Value(InboxName); given == nil || wire.IsObject(given) { // anything else is for the policy to refuse
		c.Policy.Settings = settings.WithObject(InboxName, settings.Object(InboxName).WithObject("sources", described)).Bytes()
	}
	if _, taken := c.Upstreams[InboxName]; taken {
		at.Key("upstreams").Key(InboxName).Fail("with sources, this name is taken by the inbox's own tools; choose another")
	}
	c.Upstreams[InboxName] = Upstream{Type: InboxName, Profile: InboxName, App: &Inbox{}}
}

// refuseTwins closes a way around the rule inbox-only, which knows a source's upstream by its name.
func (c *Config) refuseTwins(s *Source, at Position) {
	own, ok := c.Upstreams[s.Upstream].App.(interface{ SameAccount(App) bool })
	if !ok {
		return
	}
	for _, name := range c.Upstreams.Names() {
		if own.SameAccount(c.Upstreams[name].App) && slices.ContainsFunc(s.SendingTools, func(tool string) bool { return !c.governs(name, tool) }) {
			at.Key("upstreams").Key(name).Fail("this is the same server and credentials as %s, so clients could send through it around the inbox; remove it", s.Upstream)
		}
	}
}

func (c *Config) governs(upstream, tool string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Sources)), func(s *Source) bool {
		return s.Upstream == upstream && slices.Contains(s.SendingTools, tool)
	})
}

// narrowSources drops the keys that policy is not told of, so that their variables need not be set.
func narrowSources(root *node) {
	for _, section := range root.entries {
		if section.key != "sources" {
			continue
		}
		for _, source := range section.value.entries {
			source.value.entries = slices.DeleteFunc(source.value.entries, func(e entry) bool {
				return e.key == "handler" || e.key == "poll" || e.key == "subscribe"
			})
		}
	}
}

func (c *Config) checkUpstreamName(name string, at Position) {
	if _, found := c.Upstreams[name]; !found {
		at.Fail("name one of the upstreams; %s", Suggest(name, c.Upstreams.Names()))
	}
}

// onlyKanna names the upstream that is a Kanna, if just one is.
func (c *Config) onlyKanna() string {
	names := slices.DeleteFunc(c.Upstreams.Names(), func(name string) bool { return c.Upstreams[name].Profile != "kanna" })
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// settingPath is where in the file the setting at a path was written.
func settingPath(path []string) []string {
	if len(path) > 2 && path[0] == InboxName && path[1] == "sources" {
		return path[1:]
	}
	return append([]string{"policy", "settings"}, path...)
}
