package audit

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestReloadStartsRetentionAndTheCopy(t *testing.T) {
	t.Parallel()
	app := harness.NewApp(t)
	s := harness.New(t, harness.Options{Config: app.Config()})
	s.Token("first") // an audit log without a store would be refused
	dir := filepath.Join(s.DataDir, "audit")
	earlier, err := audit.Open(dir, slog.New(slog.DiscardHandler))
	for i := 0; err == nil && i < 21; i++ { // ten fill a file
		err = earlier.Append("note", map[string]string{"text": strings.Repeat("x", 1e6)})
	}
	if err != nil || earlier.Close() != nil {
		t.Fatal(err)
	}
	s.Start()
	first := filepath.Join(dir, "audit-000000000001.jsonl")
	if _, err := os.Stat(first); err != nil || strings.Contains(s.Log(), `{"v":1`) {
		t.Fatalf("by default nothing is deleted or copied: %v", err)
	}

	s.WriteConfig(app.Config() + "audit: {max_size: 20MiB, stdout: true}")
	if !s.Reload() {
		t.Fatal("the reload failed")
	}
	s.WaitLog("audit file pruned")
	if _, err := os.Stat(first); err == nil {
		t.Error("the oldest file is still there")
	}
	harness.Call(t, s.Connect(harness.Client{}), "echo", `{"text":"DB_PASSWORD=hunter2"}`)
	s.WaitLog(`"arguments":{"text":"DB_PASSWORD=[postern:redacted]"}`)
	if out := s.MustRun("audit", "verify"); !strings.Contains(out, "Retention deleted the 10 records") {
		t.Error(out)
	}

	if err := os.Remove(filepath.Join(dir, "audit-000000000011.jsonl")); err != nil {
		t.Fatal(err)
	}
	if out := s.Run("audit", "verify"); out.Code != 1 || !strings.Contains(out.Stderr, "records 11 to 20 were removed") {
		t.Errorf("%+v", out)
	}
}

func TestPosternsOwnSecretsAreMasked(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: harness.NewApp(t).Config()})
	secrets := s.Token("laptop") + " " + s.MustRun("client", "create", "agent")
	const want = "[postern:redacted] client_id: agent\nclient_secret: [postern:redacted]"
	if got := harness.Text(harness.Call(t, s.Connect(harness.Client{}), "echo", map[string]string{"text": secrets})); got != want {
		t.Errorf("the result is %q", got)
	}
	for _, event := range s.Audit("call") {
		if arguments := event.Text("arguments"); event.Text("tool") == "echo" && strings.Count(arguments, "[postern:redacted]") != 2 {
			t.Errorf("the record has %s", arguments)
		}
	}
}
