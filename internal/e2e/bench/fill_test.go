package bench

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/store"
)

func addGrants(b *testing.B, server *harness.Server) {
	state, err := store.Open(b.Context(), server.DataDir)
	if err != nil {
		b.Fatal(err)
	}
	defer state.Close()
	for i := range 10_000 {
		id, now := fmt.Sprint("grant", i), time.Now()
		grant := store.Grant{ID: id, Stage: store.StageActive, ClientID: id, Caller: "client:" + id, CodeHash: id, Resource: "/mcp", Created: now, Expires: now.Add(time.Hour)}
		if err := state.AddGrant(b.Context(), grant, store.Basis{}); err != nil {
			b.Fatal(err)
		}
	}
}

func addRecords(b *testing.B, server *harness.Server) {
	log, err := audit.Open(filepath.Join(server.DataDir, "audit"), slog.New(slog.DiscardHandler))
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	for range 1_000_000 {
		if err := log.Append("call", map[string]string{"method": "tools/call", "tool": "read", "outcome": "ok", "reason": sentence}); err != nil {
			b.Fatal(err)
		}
	}
}
