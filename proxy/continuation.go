package proxy

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const (
	inputRequired    = "input_required"
	continuationLife = time.Hour
)

// continuation is a later round of a 2026 call whose app had questions. It travels sealed in requestState.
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

func (c *call) sealState(state string) (string, error) {
	return c.p.box.Seal(c.statePurpose(), continuation{
		CallID: c.client.ID, Nonce: rand.Text(), Expires: time.Now().Add(continuationLife).Unix(), State: state, Approved: c.approved,
	})
}

func (c *call) statePurpose() string {
	return fmt.Sprintf("requestState %q %q %q %q %x", c.caller.ID, c.route.Name, c.method, c.input.Tool.Name, sha256.Sum256(canonical(c.arguments())))
}

// canonical spells equal JSON alike, and keeps the digits of numbers.
func canonical(valid []byte) []byte {
	formatted, _ := jsontext.AppendFormat(nil, valid, jsontext.ReorderRawObjects(true)) // the input is valid
	return formatted
}

// resume opens the request's state, if it has one, and puts the app's own in its place.
func (c *call) resume() error {
	sealed := c.params.String("requestState")
	if sealed == "" {
		return nil
	}
	resumed := new(continuation)
	if !c.p.box.Open(c.statePurpose(), sealed, resumed) || time.Now().Unix() > resumed.Expires {
		return disguised(ruleProtocol, wire.Errorf(wire.CodeInvalidParams,
			"The requestState has expired, or belongs to another caller, tool or arguments. Make the call again without it."))
	}
	c.resumed, c.client.ID = resumed, resumed.CallID
	params := c.params.Without("requestState")
	if resumed.State != "" {
		params = params.With("requestState", wire.Quote(resumed.State))
	}
	c.setParams(params)
	return nil
}
