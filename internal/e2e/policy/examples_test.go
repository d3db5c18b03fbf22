package policy_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// Rego's own tests show what the examples say. This shows that the server carries it out.
func TestExamplesThroughTheServer(t *testing.T) {
	t.Parallel()
	app := newShop(t)
	for _, tool := range []string{"list_orders", "read_inbox", "send_email", "wipe"} {
		app.Tool(tool, nil, func(context.Context, json.RawMessage) string {
			return `{"orders":[{"customer_id":"acme"},{"customer_id":"other"}]}`
		})
	}
	var paths []string
	for _, name := range []string{"read_only_interns", "euros_per_day", "one_customer", "untrusted_content"} {
		paths = append(paths, strconv.Quote(filepath.Join(harness.Root(), "examples", "policies", name+".rego")))
	}
	s := harness.Start(t, harness.Options{
		Config: app.Config() + "\napprovals: {wait: 0s}\npolicy: {paths: [" + strings.Join(paths, ", ") + "], settings: {holds: [{tools: [wipe]}]}}",
	})
	staff := s.Connect(harness.Client{})
	intern := s.Connect(harness.Client{Token: s.Token("intern-1")})
	acme := s.Connect(harness.Client{Token: s.Token("acme", "--attribute", "customer=acme")})

	if orders := harness.Text(harness.Call(t, acme, "list_orders", nil)); orders != `{"orders":[{"customer_id":"acme"}]}` {
		t.Errorf("the customer sees %s", orders)
	}
	refusals := []string{
		harness.Refusal(harness.Call(t, acme, "read_inbox", nil)),
		harness.Refusal(harness.Call(t, intern, "echo", `{"text":"hi"}`)),
		harness.Refusal(harness.Call(t, intern, "refund", `{"euros":1}`)),
		harness.Refusal(harness.Call(t, staff, "refund", `{"euros":500}`)),
		harness.Refusal(harness.Call(t, staff, "refund", `{"euros":0.01}`)),
		harness.Refusal(harness.Call(t, staff, "send_email", nil)),
		harness.Refusal(harness.Call(t, staff, "read_inbox", nil)),
		harness.Refusal(harness.Call(t, staff, "send_email", nil)),
		harness.Refusal(harness.Call(t, staff, "wipe", nil)),
	}
	if want := []string{"one-customer", "", "interns-read-only", "", "refunds", "", "", "send-after-reading", "approval"}; !slices.Equal(refusals, want) {
		t.Errorf("refused by %q, want %q", refusals, want)
	}
	if got, want := app.Calls(), []string{"list_orders", "echo", "refund", "send_email", "read_inbox"}; !slices.Equal(got, want) {
		t.Errorf("the app saw %v, want %v", got, want)
	}
	if out := s.Run("policy", "replay"); out.Code != 0 {
		t.Errorf("the unchanged policy replays as %+v", out)
	}
}
