package mask

import (
	"context"
	"fmt"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const unmaskable = "(left out, because the policy could not say how to mask it)"

// Undecided masks an app's text that no decision covers, as policy would a log message of the app's. If
// the text belongs to a call, that call's masks apply too. Text that policy cannot mask is withheld.
func (c *Compiler) Undecided(set *policy.Set, of policy.Upstream, call *policy.RequestInput, text string) string {
	if text == "" {
		return ""
	}
	masks, err := set.Masks(context.Background(), &policy.RequestInput{
		Method: wire.LogMessage, Action: policy.Action{Name: wire.LogMessage, Risk: policy.RiskRead}, Upstream: of, Caller: policy.Caller{ID: "postern"},
	})
	if err != nil {
		return fmt.Sprintf("%s %v", unmaskable, err) // the question held nobody's text, so its error can quote none
	}
	if call != nil {
		more, err := set.Masks(context.Background(), call)
		if err != nil {
			return unmaskable
		}
		masks = slices.Concat(masks, more)
	}
	masker, err := c.Compile(masks, nil)
	if err != nil {
		return unmaskable
	}
	return masker.Text(text)
}
