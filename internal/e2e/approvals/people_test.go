package approvals

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestTheApproverSeesAllButTheSecrets(t *testing.T) {
	t.Parallel()
	arrived := make(chan string, 1)
	s := start(t, setUp{
		rules: `
hold contains {"rule": "four-eyes", "message": sprintf("Wipes %s.", [input.action.arguments.table])} if input.action.name == "wipe"

mask contains {"pattern": "SEKRET-[0-9]+"}

filter contains {"path": ["rows"], "field": "owner", "keep": ["me"]}
`,
		app: func(app *harness.App) {
			app.Tool("wipe", nil, func(_ context.Context, arguments json.RawMessage) string {
				arrived <- string(arguments)
				return "wiped"
			})
		},
	})
	long := strings.Repeat("x", 20_000) + "END"
	arguments := fmt.Sprintf(`{"table":"SEKRET-42\u001b[2J\nfake\u202e\u200b","rows":[{"owner":"\u0079ou"}],"long":%q}`, long)
	id := s.hold(s.Connect(harness.Client{}), arguments)

	for _, shown := range []string{s.MustRun("approvals", "list"), s.MustRun("approvals", "list", "--json")} {
		wantText(t, shown, id, "password", "four-eyes", "Wipes [postern:redacted]", `\u001b[2J`, `\u202e\u200b`, `"you"`, long)
		if strings.ContainsAny(shown, "\x1b\u202e\u200b") || strings.Contains(shown, "\nfake") || strings.Contains(shown, "SEKRET") {
			t.Errorf("the list is not safe to show: %.600q", shown)
		}
	}
	s.approve(id, approval.Done)
	wantText(t, <-arrived, "SEKRET-42", long)
	files, _ := filepath.Glob(filepath.Join(s.DataDir, "postern.db*"))
	for _, name := range append(files, filepath.Join(s.DataDir, "audit", "audit.jsonl")) {
		if content, err := os.ReadFile(name); err != nil || strings.Contains(string(content), "SEKRET-42") {
			t.Errorf("%s has the secret, or cannot be read: %v", name, err)
		}
	}
}

func TestTheWebhookIsToldButNeverWaitedFor(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 10)
	hook := harness.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- r.Header.Get("Postern-Signature") + " " + string(body)
		<-r.Context().Done() // it never answers
	}))
	s := start(t, setUp{
		rules:  `hold contains {"rule": "four-eyes", "message": "This deletes data.", "draft": input.action.arguments.draft} if input.action.name == "wipe"`,
		config: fmt.Sprintf("notify: {webhook: %q, secret: a-shared-secret}", hook+"/private-path"),
	})
	session := s.Connect(harness.Client{})
	s.hold(session, `{"draft":true}`)
	id := s.hold(session, `{"draft":false,"table":"customers"}`)
	post := <-posts
	if wantText(t, post, "sha256=", s.URL+"/console/approvals/"+id, "This deletes data."); strings.Contains(post, "customers") {
		t.Errorf("the arguments went to the webhook: %s", post)
	}
	s.Do(http.MethodGet, "/console/approvals/"+id, "")
	if pending := s.holds(); len(pending) != 2 || !pending[0].Draft {
		t.Errorf("after the link was opened: %+v", pending)
	}
	s.approve(s.hold(session, `{"draft":false}`), approval.Done)
	s.Stop()
	if wantText(t, s.Log(), "the webhook failed"); strings.Contains(s.Log(), "private-path") {
		t.Error("the webhook's address is in the log")
	}
}
