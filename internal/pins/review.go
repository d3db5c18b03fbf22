package pins

import (
	"context"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// Tool is a tool that an upstream lists, for a person to look over.
type Tool struct {
	Upstream   string   `json:"upstream"`
	Name       string   `json:"tool"`
	Risk       string   `json:"risk"`
	Status     string   `json:"status"`
	Digest     string   `json:"digest"`
	Difference []string `json:"difference,omitempty"`
}

// Review lists the tools of the upstreams that profileOf knows. A risk is that of a call with no arguments.
func Review(ctx context.Context, s *store.Store, rules *policy.Set, profileOf func(upstream string) (profile string, known bool)) ([]Tool, error) {
	pins, err := s.Pins(ctx, "")
	if err != nil {
		return nil, err
	}
	var tools []Tool
	for _, pin := range pins {
		profile, known := profileOf(pin.Upstream)
		if !known || pin.Seen == "" {
			continue
		}
		tool := Tool{Upstream: pin.Upstream, Name: pin.Tool, Status: StatusOf(pin.Accepted, pin.Seen), Digest: Digest(pin), Difference: Difference(pin)}
		action, err := rules.Action(ctx, &policy.RequestInput{
			Method: wire.CallTool, Action: policy.Action{Name: pin.Tool}, Upstream: policy.Upstream{Name: pin.Upstream, Profile: profile},
			Tool: policy.Tool{Name: pin.Tool, Status: tool.Status, Annotations: wire.ObjectOf([]byte(pin.Seen)).Object("annotations").Bytes()},
		})
		if err != nil {
			return nil, err
		}
		tool.Risk = action.Risk
		tools = append(tools, tool)
	}
	return tools, nil
}
