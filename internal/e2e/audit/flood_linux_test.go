package audit

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func appThatSaves(t *testing.T) *harness.App {
	app := harness.NewApp(t)
	app.Tool("save", nil, func(context.Context, json.RawMessage) string { return "saved" })
	return app
}

func TestACallerOverItsLimitCannotFillTheDisk(t *testing.T) {
	t.Parallel()
	const calls = 400
	app := appThatSaves(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + "\npolicy: {settings: {caps: [{name: saves, tools: [save], max: 1}]}}"})
	session, rows := s.Connect(harness.Client{}), slices.Repeat([]string{strings.Repeat("row ", 100)}, 35)
	for i := range calls {
		if rule := harness.Refusal(harness.Call(t, session, "save", map[string]any{"rows": rows})); (rule == "") != (i == 0) {
			t.Fatalf("call %d: refused by %q", i, rule)
		}
	}
	session.Close()
	s.Stop()

	counted := map[string]int{}
	for _, event := range s.Audit("call") {
		if count, _ := strconv.Atoi(event.Text("count")); event.Text("tool") == "save" {
			counted[event.Text("outcome")] += max(1, count)
		}
	}
	info, err := os.Stat(filepath.Join(s.DataDir, "audit", "audit.jsonl"))
	if err != nil || info.Size() > 400<<10 || len(s.Log()) > 16<<10 {
		t.Errorf("the audit log has %d bytes and the service log %d (%v)", info.Size(), len(s.Log()), err)
	}
	if counted["ok"] != 1 || counted["denied"] != calls-1 || len(app.Calls()) != 1 {
		t.Errorf("the log has %v, and the app saw %v", counted, app.Calls())
	}
	s.MustRun("audit", "verify")
}

func TestTheOperatorIsNotLockedOutByAFullDisk(t *testing.T) {
	t.Parallel()
	app := appThatSaves(t)
	small := t.TempDir()
	if err := unix.Mount("tmpfs", small, "tmpfs", 0, "size=24m,mode=0700"); err != nil {
		harness.Missing(t, "a small disk cannot be mounted: "+err.Error())
	}
	t.Cleanup(func() { _ = unix.Unmount(small, unix.MNT_DETACH) })
	s := harness.New(t, harness.Options{Config: app.Config() + "\ndata_dir: " + small + "/data"})
	s.DataDir = small + "/data"
	s.Start()
	s.Token("leaked")
	filler, err := os.Create(small + "/filler")
	if err != nil {
		t.Fatal(err)
	}
	defer filler.Close()
	fill := func() {
		for _, err = filler.Write(make([]byte, 4096)); err == nil; {
			_, err = filler.Write(make([]byte, 4096))
		}
		if !errors.Is(err, unix.ENOSPC) {
			t.Fatal(err)
		}
	}

	fill()
	s.MustRun("token", "revoke", "leaked")
	fill()
	s.MustRun("off")
	s.Stop()
	fill()
	s.Start()
	s.WaitLog("the disk is nearly full")
	if status := s.Run("status"); status.Code != 1 || !strings.Contains(status.Stdout, "free some space") {
		t.Errorf("status: %+v", status)
	}
	s.MustRun("on")
	harness.Eventually(t, "calls are refused for want of room", func() bool {
		return strings.Contains(s.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",`+
			`"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`).Body, "audit log cannot be written")
	})

	if err := filler.Truncate(0); err != nil {
		t.Fatal(err)
	}
	if text := harness.Text(harness.Call(t, s.Connect(harness.Client{}), "save", nil)); text != "saved" || len(app.Calls()) != 1 {
		t.Errorf("with room again: %q; the app saw %v", text, app.Calls())
	}
	s.WaitAudit("off", 1)
	s.WaitAudit("token_revoked", 1)
	s.MustRun("audit", "verify")
}
