// Package relay tests, through the binary, what happens to MCP messages between a client and an app.
package relay

import (
	"os"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) {
	if era := os.Getenv(childVariable); era != "" {
		runChild(era)
		return
	}
	harness.Main(m)
}
