package policytool

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// Tools lists the tools that the configured upstreams last showed, as postern.list sees them, without a caller.
func Tools(ctx context.Context, cfg *config.Config, state *store.Store, set *policy.Set) (tools []policy.ListInput, err error) {
	reviewed, err := pins.Review(ctx, state, set, func(name string) (string, bool) {
		entry, known := cfg.Upstreams[name]
		return entry.Profile, known
	})
	if err != nil {
		return nil, err
	}
	statuses := map[[2]string]string{}
	for _, tool := range reviewed {
		statuses[[2]string{tool.Upstream, tool.Name}] = tool.Status
	}
	all, err := state.Pins(ctx, "")
	for _, pin := range all {
		definition, _, _ := strings.Cut(pin.Seen, "\n")
		if status := statuses[[2]string{pin.Upstream, pin.Tool}]; status != "" && definition != "" {
			tools = append(tools, policy.ListInput{
				Kind: "tool", Item: json.RawMessage(definition), Upstream: policy.Upstream{Name: pin.Upstream, Profile: cfg.Upstreams[pin.Upstream].Profile},
				Tool: toolOf(pin, status),
			})
		}
	}
	return tools, err
}

func toolOf(pin store.Pin, status string) policy.Tool {
	definition, _, _ := strings.Cut(pin.Seen, "\n")
	listed := wire.ObjectOf([]byte(definition))
	tool := policy.Tool{Name: pin.Tool, Status: status, Annotations: listed.Object("annotations").Bytes()}
	tool.HTTP.Method, tool.HTTP.Path = wire.OperationOf(listed)
	return tool
}

// Named keeps the tools of an upstream that have a name, their own or the one with their prefix. Either may be empty for any.
func Named(cfg *config.Config, tools []policy.ListInput, upstream, name string) []policy.ListInput {
	return slices.DeleteFunc(slices.Clone(tools), func(t policy.ListInput) bool {
		return upstream != "" && t.Upstream.Name != upstream ||
			name != "" && t.Tool.Name != name && policy.PrefixedName(cfg.Upstreams[t.Upstream.Name].Prefix, t.Tool.Name) != name
	})
}

// Access is what becomes of one caller's calls to one tool.
type Access struct {
	Caller   string `json:"caller"`
	Email    string `json:"email,omitempty"`
	Upstream string `json:"upstream"`
	Tool     string `json:"tool"`
	policy.Access
}

// AccessOf judges each of the tools for a caller.
func AccessOf(ctx context.Context, set *policy.Set, caller Caller, tools []policy.ListInput) []Access {
	rows := make([]Access, len(tools))
	for i, tool := range tools {
		tool.Caller = caller.Caller
		rows[i] = Access{Caller: caller.ID, Email: caller.Email, Upstream: tool.Upstream.Name, Tool: tool.Tool.Name, Access: set.Access(ctx, &tool, caller.varies...)}
		for j, rule := range rows[i].Rules {
			rows[i].Rules[j] = Nearby(rule)
		}
		if caller.Blocked {
			rows[i].Access = policy.Access{Verdict: policy.AccessRefused, Risk: rows[i].Risk, Rules: []string{"blocked"}}
		}
	}
	return rows
}

// Remark says what the verdict and its rules do not.
func (a Access) Remark() string {
	var parts []string
	if a.DependsOn != nil {
		parts = append(parts, "on the "+strings.NewReplacer("lookups", "look-ups", "via", "way of signing in").Replace(strings.Join(a.DependsOn, " and ")))
	}
	if a.AtBest == policy.AccessHeld {
		parts = append(parts, "held at best")
	}
	if a.Hidden {
		parts = append(parts, "not listed")
	}
	if a.Limits != nil {
		parts = append(parts, "counts against "+strings.Join(a.Limits, ", "))
	}
	return strings.Join(parts, "; ")
}
