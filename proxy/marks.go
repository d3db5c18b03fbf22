package proxy

import (
	"cmp"
	"fmt"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const maxSourceRunes = 200

// setMarks labels the caller, and notes the call that did it for whoever approves a later one.
func setMarks(c *call, t *terms, masker *mask.Masker, marks []policy.Mark) error {
	if len(marks) == 0 {
		return nil
	}
	arguments := c.arguments()
	if len(t.unaccepted) > 0 {
		arguments = wire.Object{}.With("unaccepted", wire.Strings(t.unaccepted)).Bytes()
	}
	masked, _ := recordable(masker, arguments)
	source := store.MarkSource{
		CallID: cmp.Or(t.CallID, c.client.ID), Upstream: c.route.Name, Tool: clip(cmp.Or(t.Input.Tool.Name, c.method)),
		Arguments: fmt.Sprintf("%.*s", maxSourceRunes, masked),
	}
	if len(source.Arguments) < len(masked) {
		source.Arguments += "…"
	}
	if err := c.p.services.Ledger.Mark(c.ctx, c.caller.ID, marks, source); err != nil {
		return storeError(err)
	}
	return nil
}
