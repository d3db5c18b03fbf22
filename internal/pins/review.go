package pins

import (
	"context"
	"fmt"
	"slices"
	"strings"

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
	gone := map[string][]string{}
	for _, pin := range pins {
		if pin.Seen == "" {
			gone[pin.Upstream] = append(gone[pin.Upstream], pin.Tool)
		}
	}
	var tools []Tool
	for _, pin := range pins {
		profile, known := profileOf(pin.Upstream)
		if !known || pin.Seen == "" {
			continue
		}
		tool := Tool{Upstream: pin.Upstream, Name: pin.Tool, Digest: Digest(pin), Difference: Difference(pin)}
		of := policy.Upstream{Name: pin.Upstream, Profile: profile}
		if tool.Status, err = WithholdRenamed(ctx, rules, of, statusOf(pin.Accepted, pin.Seen), gone[pin.Upstream]); err != nil {
			return nil, err
		}
		definition, _, _ := strings.Cut(pin.Seen, "\n")
		listed := wire.ObjectOf([]byte(definition))
		called := policy.Tool{Name: pin.Tool, Status: tool.Status, Annotations: listed.Object("annotations").Bytes()}
		called.HTTP.Method, called.HTTP.Path = wire.OperationOf(listed)
		action, err := rules.Action(ctx, &policy.RequestInput{Method: wire.CallTool, Action: policy.Action{Name: pin.Tool}, Upstream: of, Tool: called})
		if err != nil {
			return nil, err
		}
		tool.Risk = action.Risk
		tools = append(tools, tool)
	}
	return tools, nil
}

// StaleError says that what someone asked to accept is not what the upstream lists.
type StaleError string

func (e StaleError) Error() string { return string(e) }

// Accept accepts one tool as it was last listed, or all for "". If shown is not
// empty, the tool's [Digest] must still be that. It returns the pins as they were before.
func Accept(ctx context.Context, s *store.Store, upstream, tool, shown string) (accepted []store.Pin, err error) {
	err = s.ChangePins(ctx, upstream, func(pins []store.Pin) (changes []store.PinChange, err error) {
		accepted = nil
		if len(pins) == 0 {
			return nil, StaleError(fmt.Sprintf("no tools of an upstream %q have been seen; `postern tools list` shows the names", upstream))
		}
		pins = slices.DeleteFunc(pins, func(pin store.Pin) bool { return pin.Seen == "" || tool != "" && pin.Tool != tool })
		if tool != "" && len(pins) == 0 {
			return nil, StaleError(fmt.Sprintf("%s has no tool %q; give the app's own name for it, without any prefix", upstream, tool))
		}
		for _, pin := range pins {
			if shown != "" && Digest(pin) != shown {
				return nil, StaleError(fmt.Sprintf("%q has changed again since it was shown; look at it once more", pin.Tool))
			}
			if pin.Accepted != pin.Seen {
				accepted = append(accepted, pin)
				pin.Accepted = pin.Seen
				changes = append(changes, store.PinChange{Pin: pin, Event: "tools_accepted"})
			}
		}
		return changes, nil
	})
	return accepted, err
}
