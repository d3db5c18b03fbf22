package proxy

import (
	"crypto/rand"
	"crypto/sha256"
	"strconv"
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
type continuation struct{ nonce string }

// ticket is a limit that only the first use of the continuation passes.
func (c *continuation) ticket() []policy.Limit {
	return []policy.Limit{{Rule: "postern/continuation", Key: c.nonce, Max: "1", Cost: "1", Per: 2 * continuationLife}}
}

// sealState wraps the app's own state, which may be absent.
func (c *call) sealState(state []byte) string {
	contents := wire.Object{}.
		With("c", wire.Quote(c.client.ID)).With("n", wire.Quote(rand.Text())).
		With("e", wire.Int(time.Now().Add(continuationLife).Unix())).With("s", state)
	return c.p.seal.close(contents, c.stateBindings()...)
}

func (c *call) stateBindings() []string {
	digest := sha256.Sum256(canonical(c.arguments()))
	return []string{"requestState", c.caller.ID, c.route.Name, c.method, c.input.Tool.Name, string(digest[:])}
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
	contents, ok := c.p.seal.open(sealed, c.stateBindings()...)
	if expiry, _ := strconv.ParseInt(string(contents.Get("e")), 10, 64); !ok || time.Now().Unix() > expiry {
		return disguised(ruleProtocol, wire.Errorf(wire.CodeInvalidParams,
			"The requestState has expired, or belongs to another caller, tool or arguments. Make the call again without it."))
	}
	c.resumed, c.client.ID = &continuation{nonce: contents.String("n")}, contents.String("c")
	c.setParams(c.params.With("requestState", contents.Get("s")))
	return nil
}
