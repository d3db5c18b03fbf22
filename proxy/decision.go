package proxy

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

const (
	inputRequired    = "input_required"
	continuationLife = time.Hour
)

// terms is the part of a decision that governs what comes back. A task keeps it sealed until its result is fetched.
type terms struct {
	CallID  string
	Input   policy.RequestInput
	Masks   []policy.Mask
	Filters []policy.Filter

	masker     *mask.Masker  // of Masks and Filters; nil until policy has decided
	marks      []policy.Mark // those of postern.request
	unaccepted []string      // the new and changed tools that a list is about to show
}

// decision is what admission has found out about a call, and what policy makes of it.
type decision struct {
	terms
	effects *policy.Decision // nil until policy has decided

	joins    string        // the hold of an earlier, equal call, whose outcome this one only collects
	resumed  *continuation // set in a later round of a call whose app had questions
	approved []shownRule   // the holds that the call has passed
	door     *catalog.Item // what the client called, if it named the tool through one
	task     *task         // the task that the request asks about
	unlisted bool          // the resource that it names is in no list
}

// adopt makes policy's answer the call's.
func (d *decision) adopt(effects *policy.Decision, masks *mask.Compiler) error {
	masker, err := masks.Compile(effects.Masks, effects.Filters)
	if err != nil {
		return policyError(err)
	}
	d.effects, d.Masks, d.Filters, d.marks, d.masker = effects, effects.Masks, effects.Filters, effects.Marks, masker
	return nil
}

// maskerWith returns a masker for these terms and a further decision together.
func (t *terms) maskerWith(more *policy.Decision, masks *mask.Compiler) (*mask.Masker, error) {
	if t.masker != nil && len(more.Masks) == 0 && len(more.Filters) == 0 {
		return t.masker, nil
	}
	return masks.Compile(slices.Concat(t.Masks, more.Masks), slices.Concat(t.Filters, more.Filters))
}

// continuation is a decision as it travels, sealed, in a 2026 client's requestState.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr
type continuation struct {
	CallID   string      `json:"c"`
	Nonce    string      `json:"n"`
	Expires  int64       `json:"e"`
	State    string      `json:"s,omitempty"` // the app's own
	Approved []shownRule `json:"a,omitempty"`
}

// ticket is a limit that only the first use of the continuation passes.
func (c *continuation) ticket() []policy.Limit {
	return []policy.Limit{{Rule: "postern/continuation", Key: c.Nonce, Max: "1", Cost: "1", Per: 2 * continuationLife}}
}

// seal returns the requestState with which the client may go on with the call.
func (d *decision) seal(c *call, appState string) (string, error) {
	return c.p.box.Seal(d.purpose(c), continuation{
		CallID: c.client.ID, Nonce: rand.Text(), Expires: time.Now().Add(continuationLife).Unix(), State: appState, Approved: d.approved,
	})
}

func (d *decision) purpose(c *call) string {
	return fmt.Sprintf("requestState %q %q %q %q %x", c.caller.ID, c.route.Name, c.method, d.Input.Tool.Name, sha256.Sum256(wire.Canonical(c.arguments())))
}

// resume opens the request's state, if it has one, and puts the app's own in its place.
func (d *decision) resume(c *call) error {
	sealed := c.params.String("requestState")
	if sealed == "" {
		return nil
	}
	resumed := new(continuation)
	if !c.p.box.Open(d.purpose(c), sealed, resumed) || time.Now().Unix() > resumed.Expires {
		return disguised(ruleProtocol, wire.Errorf(wire.CodeInvalidParams,
			"The requestState has expired, or belongs to another caller, tool or arguments. Make the call again without it."))
	}
	d.resumed, c.client.ID = resumed, resumed.CallID
	params := c.params.Without("requestState")
	if resumed.State != "" {
		params = params.With("requestState", wire.Quote(resumed.State))
	}
	c.setParams(params)
	return nil
}
