package proxy

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

// An upstream with search lists four tools in place of its own: one that finds them (search.go), and a door for each
// risk, which runs them. A client decides whether to ask its user by the door's annotations, so the door must tell the truth.

// Clients refuse long names, and put their own name for the server in front.
const maxDoorStem = 40

// doorRisks is in rising order, as are the doors.
var doorRisks = []string{policy.RiskRead, policy.RiskWrite, policy.RiskDestructive}

// doors is what an upstream with search lists.
type doors struct {
	*catalog.List
	search *catalog.Item
	byRisk []*catalog.Item
}

const searchDefinition = `{"name":"%[1]s_search","title":"Find tools of %[2]s",` +
	`"description":"Finds the tools of %[2]s, which has too many to list. Say in a few words what you want to do, or give a tool's exact name. ` +
	`Each result has the tool's inputSchema, and under call_with the tool that runs it: %[1]s_read, %[1]s_write or %[1]s_destroy.",` +
	`"inputSchema":{"type":"object","properties":{"query":{"type":"string","minLength":1,"maxLength":1000,"description":"For example: create an issue"}},` +
	`"required":["query"],"additionalProperties":false},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`

const doorDefinition = `{"name":"%[1]s_%[3]s","title":"%[4]s %[2]s","description":"Runs a tool of %[2]s that %[5]s. Find the tool with %[1]s_search first.",` +
	`"inputSchema":{"type":"object","properties":{"tool":{"type":"string","maxLength":512,"description":"The tool's name."},` +
	`"arguments":{"type":"object","additionalProperties":true,"description":"Its arguments, as its inputSchema describes them."}},` +
	`"required":["tool"],"additionalProperties":false},"annotations":%[6]s}`

// stemOf starts the names of the tools that Postern itself offers for an upstream.
func stemOf(upstream string) string {
	if len(upstream) > maxDoorStem {
		return fmt.Sprintf("%.*s_%.4x", maxDoorStem-9, upstream, sha256.Sum256([]byte(upstream)))
	}
	return upstream
}

func newDoors(upstream string) doors {
	stem := stemOf(upstream)
	list := catalog.OwnTools([][]byte{
		fmt.Appendf(nil, searchDefinition, stem, upstream),
		fmt.Appendf(nil, doorDefinition, stem, upstream, "read", "Read from", "only reads", `{"readOnlyHint":true}`),
		fmt.Appendf(nil, doorDefinition, stem, upstream, "write", "Write to", "creates or changes something", `{"readOnlyHint":false,"destructiveHint":false}`),
		fmt.Appendf(nil, doorDefinition, stem, upstream, "destroy", "Delete or overwrite in", "may delete or overwrite something", `{"readOnlyHint":false,"destructiveHint":true}`),
	})
	return doors{List: list, search: list.Items[0], byRisk: list.Items[1:]}
}

// doorFor returns the lowest door that runs a tool of that risk.
func (d doors) doorFor(risk string) *catalog.Item {
	if at := slices.Index(doorRisks, risk); at >= 0 {
		return d.byRisk[at]
	}
	return d.byRisk[len(d.byRisk)-1]
}

// searches reports whether the doors are listed in place of a list, which may be nil.
func (r *route) searches(k *catalog.Kind, list *catalog.List) bool {
	return k == catalog.Tools && r.SearchFrom > 0 && list != nil && len(list.Items) >= r.SearchFrom
}

// listed returns what clients are shown for a list.
func (r *route) listed(k *catalog.Kind, list *catalog.List) *catalog.List {
	if r.searches(k, list) {
		return r.doors.List
	}
	return list
}

// openDoor turns a call of a door into the request that it stands for, before any guard sees it.
func (r resolver) openDoor() error {
	door := r.route.doors.Named(r.params.String("name"))
	if door == nil || r.own != nil { // a released hold names the inner tool already
		return nil
	}
	list, _, err := r.lists().Current(r.ctx, catalog.Tools, r.d.Input.Upstream.Launch)
	if err != nil || !r.route.searches(catalog.Tools, list) {
		return err
	}
	r.d.Input.Tool.Name = door.Name
	sent := r.arguments()
	if wire.ObjectOf(sent).Value("arguments") == nil { // models write null for a tool without any
		sent = wire.ObjectOf(sent).Without("arguments").Bytes()
	}
	checked, err := door.Schema().Check(sent, r.set.DroppedArguments())
	if err != nil {
		return misfit(err)
	}
	given := wire.ObjectOf(checked)
	// The client's Mcp-Param headers go by the door's schema, which has none.
	r.header, r.d.Input.Tool.Name, r.d.door = nil, "", door
	if door == r.route.doors.search {
		r.becomeSearch(given.String("query"))
		return nil
	}
	arguments := given.Value("arguments")
	if arguments == nil {
		arguments = wire.EmptyObject
	}
	r.setParams(r.params.With("name", given.Get("tool")).With("arguments", arguments))
	return nil
}

// checkDoor refuses a call that has a higher risk than the door that it came through.
func (a admission) checkDoor() error {
	all := a.route.doors
	used := slices.Index(all.byRisk, a.d.door)
	if used < 0 {
		return nil
	}
	if needed := all.doorFor(a.d.Input.Action.Risk); slices.Index(all.byRisk, needed) > used {
		return &refusal{rule: ruleDoor, message: fmt.Sprintf("The risk of this call is %q, which %s does not run. Call it with %s.",
			a.d.Input.Action.Risk, a.d.door.Name, needed.Name)}
	}
	return nil
}
