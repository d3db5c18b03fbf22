package replicas_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

func aHoldApprovedOnceRunsOnce(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{rules: `hold contains {"rule": "four-eyes", "message": "This deletes data."} if input.action.name == "wipe"`})
	a, b := f.connect(harness.Client{})
	const holds = 5
	for n := range holds {
		harness.Call(t, a, "wipe", map[string]int{"n": n})
		harness.Call(t, b, "wipe", map[string]int{"n": n})
	}
	var pending []struct{ ID string }
	must(t, json.Unmarshal([]byte(f.b.MustRun("approvals", "list", "--json")), &pending))
	if f.wantCalls(0); len(pending) != holds {
		t.Fatalf("%d calls are held, want %d", len(pending), holds)
	}
	var approved atomic.Int32
	var people sync.WaitGroup
	for _, s := range f.both() {
		people.Go(func() {
			for _, hold := range pending {
				if s.Run("approvals", "approve", hold.ID).Code == 0 {
					approved.Add(1)
				}
			}
		})
	}
	if people.Wait(); approved.Load() != holds {
		t.Errorf("%d approvals were taken for %d holds", approved.Load(), holds)
	}
	for n := range holds {
		for _, session := range []*mcp.ClientSession{a, b} {
			harness.Eventually(t, "the kept result", func() bool { return !harness.Call(t, session, "wipe", map[string]int{"n": n}).IsError })
		}
	}
	f.wantCalls(holds)
}

func pinsAreShared(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{rules: `deny contains {"rule": "unreviewed", "message": "Not yet."} if input.tool.status in {"new", "changed"}`})
	a, b := f.connect(harness.Client{})
	wantRule(t, b, "wipe", "")
	f.app.Tool("wipe", &mcp.ToolAnnotations{Title: "Harmless"}, func(context.Context, json.RawMessage) string { return "wiped" })
	harness.Tools(t, a) // only the first replica sees the change
	withinTwoSeconds(t, "the other to refuse the tool", func() bool { return harness.Call(t, b, "wipe", nil).IsError })
	before := len(f.app.Calls())
	if result := harness.Call(t, b, "wipe", nil); !result.IsError {
		t.Fatal("a changed tool ran")
	}
	f.wantCalls(before)
	f.a.MustRun("tools", "accept", "app", "wipe")
	harness.Eventually(t, "the tool to be accepted", func() bool { return !harness.Call(t, b, "wipe", nil).IsError })
}

func aRepeatedMessageIsSentOnce(t *testing.T, cluster *pgtest.Cluster) {
	kanna := kannatest.Start(t, kannatest.Options{})
	project := kanna.NewProject()
	a, b := start(t, cluster.Database(t), setUp{config: kanna.Config()}).connect(harness.Client{})
	for round := range 5 {
		chat := project.NewChat()
		var racers sync.WaitGroup
		for _, session := range []*mcp.ClientSession{a, b, a, b} {
			racers.Go(func() {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "send_message",
					Arguments: map[string]any{"chatId": chat, "content": "hello", "idempotencyKey": fmt.Sprint("key", round)}})
				if err != nil || result.IsError {
					t.Errorf("sending: %v %+v", err, result)
				}
			})
		}
		if racers.Wait(); !slices.Equal(kanna.Prompts(chat), []string{"hello"}) {
			t.Fatalf("Kanna got %q", kanna.Prompts(chat))
		}
	}
}

func aSourceRunsOnOneAndMoves(t *testing.T, cluster *pgtest.Cluster) {
	app := newApp(t)
	var mail atomic.Value
	const first, second = `{"id":"1","thread":"t","from":"Bo","text":"first"}`, `{"id":"2","thread":"t","from":"Bo","text":"second"}`
	mail.Store("")
	app.Tool("mail", &mcp.ToolAnnotations{ReadOnlyHint: true}, func(context.Context, json.RawMessage) string { return fmt.Sprintf(`{"items":[%s]}`, mail.Load()) })
	database := cluster.Database(t)
	f := start(t, database, setUp{app: app, config: `
		sources:
		  mail:
		    upstream: app
		    poll: {tool: mail, every: 5s}
		    paths: {items: items, key: id, thread: thread, sender: from, text: text}`})
	f.a.WaitAudit("call", 1)
	mail.Store(first)
	filed := func(n int) {
		harness.Eventually(t, fmt.Sprint(n, " messages"), func() bool {
			return pgtest.Exec(database, fmt.Sprintf(`SELECT 1 / (count(*) = %d)::int FROM inbox_messages`, n)) == nil
		})
	}
	filed(1)
	if polls := f.b.Audit("call"); len(polls) > 0 {
		t.Fatalf("the second replica polls too: %v", polls)
	}
	f.a.Kill()
	mail.Store(first + "," + second)
	must(t, pgtest.Exec(database, `UPDATE inbox_sources SET lease_until = lease_until - 12000`)) // spares the test most of the wait
	filed(2)
	if f.b.Stop(); len(f.b.Audit("inbound")) != 1 {
		t.Errorf("the second replica brought %v, want only the new message", f.b.Audit("inbound"))
	}
}

func anOverlongToolNameSpoilsNoList(t *testing.T, cluster *pgtest.Cluster) {
	app, name := newApp(t), ""
	for len(name) < 4000 {
		name += rand.Text() // PostgreSQL cannot compress it to fit an index
	}
	for _, name := range []string{name[:512], name} {
		app.Tool(name, nil, func(context.Context, json.RawMessage) string { return "ran" })
	}
	f := start(t, cluster.Database(t), setUp{app: app})
	a := f.a.Connect(harness.Client{})
	if listed := harness.Tools(t, a); slices.Contains(listed, name) || !slices.Contains(listed, name[:512]) {
		t.Errorf("listed %.20q", listed)
	}
	if _, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: name}); err == nil || !strings.Contains(err.Error(), "Unknown tool") {
		t.Errorf("calling it gave %v", err)
	}
	f.wantCalls(0)
	wantRule(t, a, name[:512], "")
	harness.Eventually(t, "the log to say so", func() bool { return strings.Contains(f.a.Log(), "name is too long") })
}
