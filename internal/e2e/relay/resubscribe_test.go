//go:build unix

package relay

import (
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestASubscriptionOutlastsARestartOfTheChildAndOfPostern(t *testing.T) {
	eachChild(t, func(t *testing.T, s *harness.Server) {
		client := newRawClientAt(t, s, "/mcp/app", harness.Revision2025)
		client.ask("resources/subscribe", `{"uri":"`+watched+`"}`)
		for _, restart := range []func(){func() { client.call("exit", `{}`) }, s.Restart} {
			restart()
			events := client.open("", "")
			client.call("touch", `{}`)
			events.until("resources/updated")
			events.hangUp()
		}
	})
}
