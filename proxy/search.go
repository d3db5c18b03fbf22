package proxy

import (
	"fmt"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

const (
	maxFound = 8
	// Past this, a tool is found without its inputSchema. The first always has it.
	maxFoundBytes = 24 << 10
	// How many of the best fits policy is asked about, which bounds the work of one search.
	maxCandidates = 1000
)

// becomeSearch makes the call a tools/list that the query narrows. So policy, limits, pins, masks
// and the audit log treat the app's descriptions as they do in any list, and only the answer's form differs.
func (c *call) becomeSearch(query string) {
	c.method, c.message.Method, c.query = wire.ListTools, wire.ListTools, query
	c.setParams(wire.Object{}.With("query", wire.Quote(query)).With("_meta", c.params.Value("_meta")))
}

// receiveSearch answers from the list that calls are judged by.
func (r *reviewer) receiveSearch() (err error) {
	if r.known, _, err = r.lists().Current(r.ctx, catalog.Tools, r.decision.Input.Upstream.Launch); err != nil {
		return err
	}
	return r.Receive(wire.Message{ID: r.message.ID, Result: wire.EmptyObject})
}

// shownBySearch returns the tools that a search finds, or else the doors, unless the caller may see no tool behind them.
func (v visibility) shownBySearch(whole *catalog.List) (shown [][]byte, err error) {
	if v.query != "" {
		return v.found(whole)
	}
	for _, it := range whole.Items {
		if _, hidden, err := v.hides(catalog.Tools, it); err != nil {
			return nil, err
		} else if !hidden {
			for _, door := range v.route.doors.Items {
				shown = append(shown, door.Raw)
			}
			break
		}
	}
	return shown, nil
}

func (v visibility) found(whole *catalog.List) (found [][]byte, err error) {
	size, candidates := 0, whole.Search(v.query)
	for _, it := range candidates[:min(len(candidates), maxCandidates)] {
		in, hidden, err := v.hides(catalog.Tools, it)
		if err != nil {
			return nil, err
		}
		// A model would try what it is shown, so a tool that no arguments could get through is left out too.
		if hidden || v.set.Access(v.ctx, &in).Verdict == policy.AccessRefused {
			continue
		}
		shown, err := v.show(catalog.Tools, it, &in)
		if err != nil {
			return nil, err
		}
		tool := wire.ObjectOf(shown).Without("outputSchema", "icons", "execution", "_meta").
			With("call_with", wire.Quote(v.route.doors.doorFor(in.Action.Risk).Name))
		if len(found) > 0 && size+len(tool.Get("inputSchema")) > maxFoundBytes {
			tool = tool.Without("inputSchema")
		}
		found = append(found, tool.Bytes())
		if size += len(found[len(found)-1]); len(found) == maxFound || it.Exposed == strings.TrimSpace(v.query) {
			break
		}
	}
	return found, nil
}

// searchResult turns the list, once it has been judged and masked, into a tool's result.
func searchResult(c *call, list wire.Object) wire.Message {
	tools := wire.Elements(list.Get("tools"))
	result := wire.Object{}.With("tools", wire.Array(tools))
	if len(tools) == 0 {
		result = result.With("note", wire.Quote("No tool that you may use has these words. Try others, such as the name of the thing and a verb."))
	}
	for _, tool := range tools {
		if wire.ObjectOf(tool).Get("inputSchema") == nil {
			result = result.With("note", wire.Quote(fmt.Sprintf("To save space some tools lack their inputSchema. Give %s the exact name of one to get it.", c.route.doors.search.Name)))
		}
	}
	return ownResult(&c.request, wire.Object{}.With("content", wire.Array([][]byte{textBlock(string(result.Bytes()))})))
}
