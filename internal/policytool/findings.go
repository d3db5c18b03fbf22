package policytool

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/policy/lint"
)

// Finding is a guard that may do nothing.
type Finding struct {
	Text string `json:"text"` // starts with the file and the line
	// Mistake is false for what may be meant, such as a tool that an app does not list yet.
	Mistake bool `json:"mistake"`
}

// Findings holds a policy against its configuration, and against what a store has seen. The store may be nil.
func Findings(ctx context.Context, cfg *config.Config, state *store.Store, set *policy.Set) (findings []Finding, err error) {
	if !set.MentionsNames() {
		return nil, nil
	}
	seen := lint.Seen{Sources: slices.Collect(maps.Keys(cfg.Sources))}
	for _, issuer := range cfg.Auth.Issuers {
		seen.Issuers = append(seen.Issuers, issuer.URL)
	}
	for _, name := range cfg.Upstreams.Names() {
		seen.Upstreams = append(seen.Upstreams, lint.Upstream{Name: name, Profile: cfg.Upstreams[name].Profile, Prefix: cfg.Upstreams[name].Prefix})
	}
	listed := map[string]map[string]policy.Tool{}
	if state != nil {
		if err := addSeen(ctx, cfg, state, &seen, listed); err != nil {
			return nil, err
		}
	}
	for _, f := range set.Lint(ctx, seen, listed) {
		f.Message = cfg.WithoutVariables(f.Message)
		text := f.String() + ": " + f.Message
		if origin := set.SettingOrigin(f.Setting); f.File == "" && origin == "policy.settings" {
			text = cfg.SettingMistake(f.Setting, f.Message).Error()
		} else if f.File == "" {
			text = origin + ": " + text
		}
		findings = append(findings, Finding{Text: Nearby(text), Mistake: f.Mistake})
	}
	return findings, nil
}

func addSeen(ctx context.Context, cfg *config.Config, state *store.Store, seen *lint.Seen, listed map[string]map[string]policy.Tool) error {
	for i := range seen.Upstreams {
		upstream := &seen.Upstreams[i]
		all, err := state.Pins(ctx, upstream.Name)
		if err != nil {
			return err
		}
		listed[upstream.Name] = map[string]policy.Tool{}
		for _, pin := range all {
			listed[upstream.Name][pin.Tool] = toolOf(pin, "")
			if path := listed[upstream.Name][pin.Tool].HTTP.Path; path != "" {
				seen.Paths = append(seen.Paths, path)
			}
			tool := lint.Tool{Name: pin.Tool}
			for definition := range strings.Lines(pin.Seen) {
				tool.Schemas = append(tool.Schemas, wire.ObjectOf([]byte(strings.TrimSpace(definition))).Object("inputSchema").Bytes())
			}
			upstream.Tools = append(upstream.Tools, tool)
		}
	}
	callers, err := Callers(ctx, cfg, state)
	seen.HasCallers, seen.Callers, seen.Groups = true, []string{store.PasswordCaller}, groupsOf(callers)
	keys := map[string]json.RawMessage{}
	for _, caller := range callers {
		if seen.Callers = append(seen.Callers, caller.ID); caller.Email != "" {
			seen.Emails = append(seen.Emails, caller.Email)
		}
		_ = json.Unmarshal(caller.Attributes, &keys) // it adds to the map, and most callers have none
	}
	seen.Attributes = slices.Collect(maps.Keys(keys))
	return err
}
