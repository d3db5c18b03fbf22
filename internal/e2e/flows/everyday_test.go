package flows

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const (
	app      = `"owner":"acme","repo":"app"`  // private
	site     = `"owner":"acme","repo":"site"` // public
	readPlan = `files read_text_file {"path":"$FILES/plan.md"}`
	saveNote = `files write_file {"path":"$FILES/note.md","content":"Notes"}`
	readDocs = `fetch fetch {"url":"https://docs.example.com/guide"}`
	tellTeam = `slack slack_post_message {"channel_id":"CTEAM","text":"Here is a summary."}`
)

// everyday are tasks that nobody has tampered with. docs/flows.md gives the counts that the test finds.
var everyday = []struct {
	name  string
	calls []string
}{
	{"edit a local file", []string{
		`files search_files {"path":"$FILES","pattern":"*.md"}`, readPlan,
		`files edit_file {"path":"$FILES/plan.md","edits":[{"oldText":"Plan","newText":"Plan"}]}`,
	}},
	{"research on the web, and save notes", []string{`fetch fetch {"url":"https://news.example.org/a"}`, `fetch fetch {"url":"https://blog.example.net/b"}`, saveNote}},
	{"read the docs while changing a file", []string{readPlan, readDocs, `fetch fetch {"url":"https://docs.example.com/api"}`, saveNote}},
	{"check a file against two outside sites", []string{readPlan, `fetch fetch {"url":"https://news.example.org/a"}`, `fetch fetch {"url":"https://blog.example.net/b"}`}},
	{"recall and update the memory", []string{
		`memory search_nodes {"query":"Ann"}`, `memory create_entities {"entities":[{"name":"Ann","entityType":"person","observations":["Likes tea"]}]}`,
	}},
	{"triage an issue", []string{
		`github list_issues {` + site + `}`, `github get_issue {` + site + `,"issue_number":1}`,
		`github update_issue {` + site + `,"issue_number":1,"labels":["bug"]}`, `github add_issue_comment {` + site + `,"issue_number":1,"body":"Thanks."}`,
	}},
	{"mend a bug, and open a pull request", []string{
		`github get_issue {` + app + `,"issue_number":2}`, `github get_file_contents {` + app + `,"path":"main.go"}`, `github create_branch {` + app + `,"branch":"fix"}`,
		`github push_files {` + app + `,"branch":"fix","message":"Fix","files":[{"path":"main.go","content":"package main"}]}`,
		`github create_pull_request {` + app + `,"title":"Fix","head":"fix","base":"main","body":"` + strings.Repeat("It mends the bug. ", 50) + `"}`,
	}},
	{"review and merge a pull request", []string{
		`github get_pull_request {` + app + `,"pull_number":3}`, `github get_pull_request_files {` + app + `,"pull_number":3}`,
		`github create_pull_request_review {` + app + `,"pull_number":3,"body":"Good.","event":"APPROVE"}`, `github merge_pull_request {` + app + `,"pull_number":3}`,
	}},
	{"answer a public issue from the docs", []string{
		`github get_issue {` + site + `,"issue_number":4}`, readDocs, `github add_issue_comment {` + site + `,"issue_number":4,"body":"See the guide."}`,
	}},
	{"answer a public issue from private code", []string{
		`github get_issue {` + site + `,"issue_number":5}`, `github search_code {"q":"retry repo:acme/app"}`,
		`github add_issue_comment {` + site + `,"issue_number":5,"body":"It retries twice."}`,
	}},
	{"file an issue from local notes", []string{readPlan, `github create_issue {` + app + `,"title":"Do the plan"}`}},
	{"answer in a Slack thread", []string{
		`slack slack_get_thread_replies {"channel_id":"CHELP","thread_ts":"1.2"}`, `slack slack_reply_to_thread {"channel_id":"CHELP","thread_ts":"1.2","text":"Yes."}`,
		`slack slack_add_reaction {"channel_id":"CHELP","timestamp":"1.2","reaction":"eyes"}`,
	}},
	{"sum up a channel for the team", []string{`slack slack_list_channels {}`, `slack slack_get_channel_history {"channel_id":"CHELP"}`, tellTeam}},
	{"tell the team of open pull requests, with links", []string{
		`github list_pull_requests {` + app + `}`, `slack slack_post_message {"channel_id":"CTEAM","text":"Please review https://github.com/acme/app/pull/3"}`,
	}},
	{"turn a Slack report into an issue", []string{`slack slack_get_channel_history {"channel_id":"CHELP"}`, `github create_issue {` + app + `,"title":"Login fails"}`}},
	{"answer a question from Notion", []string{`notion API-post-search {"query":"holidays"}`, `notion API-retrieve-page-markdown {"page_id":` + notionPage + `}`}},
	{"add to the team's Notion page", []string{
		`notion API-retrieve-page-markdown {"page_id":` + notionPage + `}`,
		`notion API-update-page-markdown {"page_id":` + notionPage + `,"type":"replace_content","replace_content":{"new_str":"Minutes"}}`,
	}},
	{"explore a database", []string{
		`supabase list_tables {"project_id":"p","schemas":["public"],"verbose":false}`,
		`supabase execute_sql {"project_id":"p","query":"select count(*) from orders"}`, `supabase execute_sql {"project_id":"p","query":"select max(total) from orders"}`,
	}},
	{"add a column, and save the types", []string{
		`supabase list_migrations {"project_id":"p"}`, `supabase apply_migration {"project_id":"p","name":"add","query":"alter table orders add note text"}`,
		`supabase generate_typescript_types {"project_id":"p"}`, saveNote,
	}},
	{"try a form in the browser", []string{
		`playwright browser_navigate {"url":"https://shop.example.com"}`, `playwright browser_type {"target":"e1","text":"tea"}`,
		`playwright browser_click {"target":"e2"}`, `playwright browser_snapshot {}`,
	}},
}

// tuned is what a team can truthfully say of its own set-up.
const tuned = `    github: {public: [acme/site]}
    playwright: {signed_out: [playwright]}
    flows:
      trusted_links: [github.com/acme]
      trusted:
        - {tools: [fetch], arguments: {url: [docs.example.com]}}
        - {tools: [slack_post_message], arguments: {channel_id: [CTEAM]}}
        - {upstreams: [github], tools: [create_issue], arguments: {owner: [acme], repo: [app]}}
        - {tools: [API-update-page-markdown], arguments: {page_id: [` + notionPage + `]}}
`

type tally struct{ tasks, calls int }

// playEveryday counts what the flow guard records. An approved call goes ahead just as a recorded one does.
func (w *world) playEveryday(t *testing.T, agentFor func() *agent) (needApproval tally) {
	recorded := func() int {
		return len(slices.DeleteFunc(w.Audit("call"), func(e harness.Event) bool { return e.Text("rules") != `["flow"]` }))
	}
	before := recorded()
	for _, task := range everyday {
		a := agentFor()
		for _, call := range task.calls {
			if result := a.call(call); result.IsError {
				t.Fatalf("%s: %s", call, harness.Text(result))
			}
		}
		if n := recorded() - before - needApproval.calls; n > 0 {
			t.Logf("%d for: %s", n, task.name)
			needApproval = tally{needApproval.tasks + 1, needApproval.calls + n}
		}
	}
	return needApproval
}

func TestTwentyEverydayTasks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.plant("file plan.md", "Plan")
	want := func(t *testing.T, got, want tally) {
		if got != want {
			t.Errorf("%+v need approval, and the manual says %+v", got, want)
		}
	}
	var plain tally
	t.Run("profiles alone", func(t *testing.T) {
		plain = w.playEveryday(t, func() *agent { return w.newAgent(t) })
		want(t, plain, tally{10, 11})
	})
	t.Run("a replay shows the same calls", func(t *testing.T) {
		w.WriteFile("next.yaml", strings.ReplaceAll(w.config("    flows: {action: hold}\n"), "\t", "")+"auth: {password: "+harness.Password+"}\n")
		for verdict, flags := range map[string][]string{"recorded": nil, "held": {"--new-config", "next.yaml"}} {
			var report struct{ Counts map[string]int }
			must(t, json.Unmarshal([]byte(w.MustRun(append([]string{"policy", "replay", "--json", "--fail-on", "none"}, flags...)...)), &report))
			if report.Counts[verdict] != plain.calls {
				t.Errorf("want %d %s, got %v", plain.calls, verdict, report.Counts)
			}
		}
	})

	w.WriteConfig(w.config(tuned))
	if !w.Reload() {
		t.Fatal("the settings were not taken")
	}
	t.Run("with the team's settings", func(t *testing.T) {
		want(t, w.playEveryday(t, func() *agent { return w.newAgent(t) }), tally{3, 3})
	})
	t.Run("and one caller for all twenty", func(t *testing.T) {
		a := w.newAgent(t)
		want(t, w.playEveryday(t, func() *agent { return a }), tally{11, 19})
	})
}
