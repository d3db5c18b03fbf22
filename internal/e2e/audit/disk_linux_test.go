package audit

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestFullDiskRefusesCallsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	app := harness.NewApp(t)
	app.Tool("save", nil, func(context.Context, json.RawMessage) string { return "saved" })
	s := harness.Start(t, harness.Options{Config: app.Config()})
	session := s.Connect(harness.Client{})
	answer := func(tool string) string {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(`{"text":"saved"}`)})
		if err != nil {
			return err.Error()
		}
		return result.Content[0].(*mcp.TextContent).Text
	}
	// The limit is on every file, so the audit log must be longer than the service log.
	harness.Call(t, session, "save", map[string]any{"rows": slices.Repeat([]string{strings.Repeat("x", 400)}, 35)})
	s.WaitAudit("call", 2)
	info, err := os.Stat(filepath.Join(s.DataDir, "audit", "audit.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var usual unix.Rlimit
	if err := unix.Prlimit(s.Pid(), unix.RLIMIT_FSIZE, nil, &usual); err != nil {
		t.Fatal(err)
	}
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(s.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil); err != nil {
			t.Fatal(err)
		}
	}

	limitFiles(uint64(info.Size()) + 50)
	for _, tool := range []string{"save", "echo"} {
		if text := answer(tool); !strings.Contains(text, "audit") {
			t.Errorf("on a full disk, %s answered %q", tool, text)
		}
	}
	s.WaitLog("file too large")
	if calls := app.Calls(); len(calls) != 1 {
		t.Errorf("the app saw %v", calls)
	}

	limitFiles(usual.Cur)
	for _, tool := range []string{"echo", "save"} {
		if text := answer(tool); text != "saved" {
			t.Errorf("with room again, %s answered %q", tool, text)
		}
	}
	s.MustRun("audit", "verify")
}
