package relay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestAFilterWithManyKeysIsAcknowledgedAtTheMergedAddress(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newRawApp(t).config() + fmt.Sprintf("  other: {type: mcp, url: %q}\n", newRawApp(t).url)})
	var filter strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&filter, `"%06d":0,`, i)
	}
	listening := newRawClient(t, s, harness.Revision2026).open("subscriptions/listen", `{"notifications":{`+filter.String()+`"toolsListChanged":true,"promptsListChanged":false}}`)
	contains(t, string(listening.until("acknowledged").Params), `"notifications":{"toolsListChanged":true}`)
}
