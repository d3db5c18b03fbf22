package approvals

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestTenRepeatsAndTwoApproversRunItOnce(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{wait: "10m"})
	var waiting sync.Map
	var repeats sync.WaitGroup
	results := make([]*mcp.CallToolResult, 10)
	for i := range results {
		session := s.Connect(harness.Client{Revision: harness.Revisions[i%2], Options: &mcp.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { waiting.Store(i, r.Params.Message) },
		}})
		params := &mcp.CallToolParams{Name: "wipe", Arguments: json.RawMessage([]string{`{"a":1,"id":9007199254740993}`, `{"id":9007199254740993,"a":1}`}[i/5])}
		params.Meta = mcp.Meta{"progressToken": "mine"}
		repeats.Go(func() {
			var err error
			if results[i], err = session.CallTool(t.Context(), params); err != nil {
				t.Error(err)
			}
		})
	}
	for i := range results {
		harness.Eventually(t, "progress", func() bool { _, told := waiting.Load(i); return told })
	}
	holds := s.holds()
	if len(holds) != 1 {
		t.Fatalf("ten repeats made %d holds", len(holds))
	}
	s.wantRuns(0)

	var approvers sync.WaitGroup
	var won atomic.Int64
	for range 2 {
		approvers.Go(func() {
			if out := s.Run("approvals", "approve", holds[0].ID); out.Code == 0 {
				won.Add(1)
			} else {
				wantText(t, out.Stderr, "no longer pending")
			}
		})
	}
	approvers.Wait()
	repeats.Wait()
	if won.Load() != 1 || t.Failed() {
		t.Fatalf("%d approvals succeeded", won.Load())
	}
	told := 0
	for _, result := range results {
		wantText(t, harness.Text(result), "wiped", "9007199254740993")
		told += strings.Count(harness.Text(result), "not run again")
	}
	if told != 9 {
		t.Errorf("%d answers say that the call was not run again, want all but the first call's", told)
	}
	s.wantRuns(1)
}

func TestAHoldFromRefusalToResult(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{rules: fourEyes + "\n\n" + `mask contains {"pattern": "SEKRET-[0-9]+"}`})
	session, other := s.Connect(harness.Client{}), s.Connect(harness.Client{Token: s.Token("other")})
	const arguments = `{"table":"users","key":"SEKRET-1"}`
	id := s.hold(session, arguments)
	if result := harness.Call(t, session, "wipe", arguments); approvalID(result) != id || harness.Refusal(result) != "four-eyes" {
		t.Errorf("a repeat did not join the hold: %v", result.Meta)
	}
	s.wantRuns(0)

	approved := s.approve(id, approval.Done)
	result := harness.Call(t, session, "wipe", arguments)
	if wantText(t, harness.Text(result), `"key":"[postern:redacted]"`, "not run again"); result.IsError {
		t.Error("the kept result is an error")
	}
	for _, again := range []string{
		s.hold(session, `{"table":"users ","key":"SEKRET-1"}`),
		s.hold(session, `{"table":"users","key":"SEKRET-2"}`), // the same, once masked
		s.hold(other, arguments),
	} {
		if again == id {
			t.Error("another call joined the hold")
		}
	}
	s.wantRuns(1)

	var story []string
	for _, event := range s.Audit("") {
		if event.Text("approval_id") == id && event.Text("event") != "approval" {
			story = append(story, strings.TrimSpace(event.Text("event")+" "+event.Text("outcome")))
			if by := event.Text("approved_by"); event.Text("outcome") == "ok" && (by != approved.Text("by") || event.Text("call_id") != approved.Text("call_id")) {
				t.Errorf("the run is not tied to its approval: %v", event)
			}
		}
	}
	if want := []string{"call held", "call held", "start", "call ok", "call duplicate"}; !slices.Equal(story, want) {
		t.Errorf("the audit log has %q, want %q", story, want)
	}
	if got := harness.Text(harness.Call(t, session, "echo", `{"text":"free"}`)); got != "free" {
		t.Errorf("a call that no rule holds got %q", got)
	}
	wantText(t, s.MustRun("approvals", "list", "--recent"), id, "done", "cli:")
	s.MustRun("policy", "replay") // the same policy changes nothing
}

func TestTheCommandsSayWhatBecameOfACall(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{app: func(app *harness.App) {
		app.AddTool(&mcp.Tool{Name: "wipe", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true}, nil
		})
	}})
	id := s.hold(s.Connect(harness.Client{}), `{}`)
	if out := s.MustRun("approvals", "approve", id); !strings.Contains(out, "shows the outcome") { // as on a busy machine
		wantText(t, out, "Approved wipe on app, for password. It ran. The app answered with an error.")
	}
	s.waitState(id, approval.Done)
	if list := s.MustRun("approvals", "list", "--recent"); strings.Contains(list, "done") || s.holds("--recent")[0].Answer != approval.AnswerError {
		t.Errorf("a failed run is listed as: %s", list)
	}
	id = s.hold(s.Connect(harness.Client{}), `{"n":2}`)
	s.Stop()
	wantText(t, s.MustRun("approvals", "approve", id), "It has not run yet.")
}

func TestARejectedCallNeverRuns(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{})
	session := s.Connect(harness.Client{Revision: harness.Revision2025})
	id := s.hold(session, `{}`)
	s.MustRun("approvals", "reject", " "+strings.ToUpper(id)+"\r\n")
	if out := s.Run("approvals", "approve", id); out.Code != 1 || !strings.Contains(out.Stderr, "rejected") {
		t.Errorf("approving it afterwards: %+v", out)
	}
	if result := harness.Call(t, session, "wipe", `{}`); !result.IsError || !strings.Contains(harness.Text(result), "rejected") || len(s.holds()) > 0 {
		t.Errorf("the repeat got: %s", harness.Text(result))
	}
	if out := s.Run("approvals", "approve", "\x1b[2Jnone"); out.Code != 1 || strings.Contains(out.Stderr, "\x1b") {
		t.Errorf("an unknown id: %+v", out)
	}
	s.wantRuns(0)
	s.MustRun("policy", "replay")
}

func TestHoldsAndResultsSurviveACrash(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{})
	id := s.hold(s.Connect(harness.Client{}), `{}`)
	s.Kill()
	s.Start()
	if again := s.hold(s.Connect(harness.Client{}), `{}`); again != id {
		t.Errorf("after the crash the hold is %s, want %s", again, id)
	}
	s.Kill()
	s.MustRun("approvals", "approve", id)
	s.wantRuns(0)
	s.Start()
	s.waitState(id, approval.Done)
	s.Kill()
	s.Start()
	wantText(t, harness.Text(harness.Call(t, s.Connect(harness.Client{}), "wipe", `{}`)), "wiped", "not run again")
	s.wantRuns(1)
}

// slowWipe makes the tool wait until finish is closed.
func slowWipe(t *testing.T, finish <-chan struct{}) func(*harness.App) {
	return func(app *harness.App) {
		app.Tool("wipe", nil, func(context.Context, json.RawMessage) string {
			select {
			case <-finish:
			case <-t.Context().Done():
			}
			return "wiped"
		})
	}
}

func TestStoppingWaitsForARunButNotForAPerson(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	s := start(t, setUp{wait: "10m", app: slowWipe(t, finish)})
	session := s.Connect(harness.Client{})
	answers := make(chan string, 1)
	go func() {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "wipe"})
		if err != nil {
			answers <- err.Error()
			return
		}
		answers <- harness.Text(result)
	}()
	id := s.WaitAudit("approval", 1)[0].Text("approval_id")
	s.MustRun("approvals", "approve", id)
	harness.Eventually(t, "the run", func() bool { return len(s.app.Calls()) == 1 })
	s.Signal(syscall.SIGTERM)
	wantText(t, <-answers, "has not finished yet")
	close(finish)
	if code := s.Wait(); code != 0 {
		t.Errorf("postern exited with %d", code)
	}
	if got := s.holds("--recent")[0].State; got != approval.Done {
		t.Errorf("the hold is %s", got)
	}
}
