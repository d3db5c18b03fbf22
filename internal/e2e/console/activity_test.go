package console_test

import (
	"encoding/csv"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

// withSum starts the log with a record that stands for 1,200 refusals.
func withSum(t *testing.T, s *harness.Server) {
	s.Stop()
	log, err := audit.Open(s.DataDir+"/audit", slog.New(slog.DiscardHandler))
	if err == nil {
		err = errors.Join(log.Append("call", audit.CallRecord{
			CallID: "5e11", Upstream: "app", Method: "tools/call", Tool: "spend", Caller: "token:ci", Outcome: "denied", Rules: []string{"calls-per-minute"},
			Count: 1200, Since: time.Now(),
		}), log.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
}

func TestOneCallersRefusalsAreFoundAndCountedInOneStep(t *testing.T) {
	t.Parallel()
	s, _ := start(t, consoletest.Auth)
	withSum(t, s)
	ci, nightly := s.Connect(harness.Client{Token: s.Token("ci")}), s.Connect(harness.Client{Token: s.Token("ci-nightly")})
	harness.Call(t, nightly, "drop", `{"text":"=1+1"}`)
	harness.Call(t, ci, "drop", `{"text":"=1+1"}`)
	harness.Call(t, ci, "echo", `{"text":"hi"}`)
	s.MustRun("approvals", "approve", hold(t, ci, "pay", "rent"))
	s.MustRun("approvals", "reject", hold(t, ci, "pay", "yacht"))
	harness.Eventually(t, "both holds to have ended in the log", func() bool {
		return len(slices.DeleteFunc(s.Audit("approval"), func(e harness.Event) bool { return e.Text("state") != "done" && e.Text("state") != "rejected" })) == 2
	})

	question := []string{"audit", "search", "--caller", "token:ci", "--outcome", "denied", "--since", "yesterday"}
	wantText(t, s.MustRun(question...), "1202 calls since ", ": 1202 denied.", "hold=rejected", "count=1200")
	exported := s.Run(append(question, "--csv")...)
	rows, err := csv.NewReader(strings.NewReader(exported.Stdout)).ReadAll()
	if wantText(t, exported.Stderr, "1202 calls"); err != nil || len(rows) != 4 || !slices.Contains(rows[2], "'=1+1") {
		t.Errorf("the export is %q: %v", rows, err)
	}
	download := s.Do(http.MethodGet, "/console/activity/calls.csv?caller=token:ci&outcome=denied", "", signIn(t, s).cookie)
	if wantText(t, download.Header.Get("Content-Disposition"), "attachment", ".csv"); download.Body != exported.Stdout {
		t.Errorf("the console exports %s", download.Body)
	}
	if stranger := s.Do(http.MethodGet, "/console/activity/calls.jsonl", ""); stranger.Status == http.StatusOK || strings.Contains(stranger.Body, "token:ci") {
		t.Errorf("a stranger gets %d %s", stranger.Status, stranger.Body)
	}

	tab := consoletest.Tab(t, s)
	tab.Go(s.URL + "/console/activity?caller=token:ci&tool=*&since=yesterday")
	inspect(t, tab, "activity-caller", "rejected", "approved", "× 1,200", "1,202 denied")
	tab.Go(s.URL + "/console/activity?caller=token:ci&outcome=denied")
	tab.Follow("#days a:nth-child(4)")
	wantText(t, textOf(tab, "#totals"), "1,202 calls since")
	inspect(t, tab, "activity-refusals")
	tab.FollowLive("#records td.main a")
	wantText(t, textOf(tab, "h1")+textOf(tab, "#steps"), "pay rejected", "By cli:")
	inspect(t, tab, "call-rejected")
	tab.Go(s.URL + "/console/activity/5e11")
	inspect(t, tab, "call-sum", "stands for 1,200 calls")
	tab.Go(s.URL + "/console/activity?outcome=held&rule=ask+rent")
	tab.FollowLive("#records td.main a")
	inspect(t, tab, "call-approved", "pay ok", "The call ran.")
}
