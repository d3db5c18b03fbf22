package rest_test

import (
	"encoding/base64"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/giteatest"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestTheExampleWithARealGitea(t *testing.T) {
	t.Parallel()
	gitea := giteatest.Start(t)
	ann := gitea.User("ann")
	gitea.Repository(ann, "notes")
	s := harness.Start(t, harness.Options{
		Config: strings.ReplaceAll(example(t, "gitea.yaml"), "http://127.0.0.1:3000", gitea.URL),
		Files:  map[string]string{"policy/keep_repositories.rego": example(t, "policy/keep_repositories.rego")},
		Env:    []string{"POSTERN_PASSWORD=" + harness.Password, "GITEA_TOKEN=" + ann.Token},
	})
	session := s.Connect(harness.Client{})
	through := func(t *testing.T, door, tool, arguments string) *mcp.CallToolResult {
		t.Helper()
		return harness.Call(t, session, "git_"+door, `{"tool":"`+tool+`","arguments":{"owner":"ann","repo":"notes"`+arguments+`}}`)
	}

	t.Run("the official client searches, writes and reads back", func(t *testing.T) {
		modules := harness.NodeModules(t)
		client := exec.CommandContext(t.Context(), "node", "testdata/client.cjs", s.URL+"/mcp")
		client.Env = append(os.Environ(), "NODE_PATH="+modules, "TOKEN="+harness.Password)
		out, err := client.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		contains(t, string(out), "git_destroy git_read git_search git_write\n", "201 Größe 😀 a & b ann\n", "\ntrue ", "Delete a repository in Gitea itself.")
	})

	t.Run("a rule keeps the repository, and lets a label go", func(t *testing.T) {
		if rule := harness.Refusal(through(t, "destroy", "repoDelete", "")); rule != "keep-repositories" {
			t.Errorf("refused by %q", rule)
		}
		label := through(t, "write", "issueCreateLabel", `,"body":{"name":"old","color":"#000000"}`)
		contains(t, harness.Text(through(t, "destroy", "issueDeleteLabel", `,"id":`+string(bodyOf(label).Get("id")))), `"status":204`)
		contains(t, harness.Text(through(t, "destroy", "repoDeleteBranch", `,"branch":"../"`)), "Nothing was sent")
		if slices.Contains(gitea.Requests(), "DELETE /api/v1/repos/ann/notes") {
			t.Error("Gitea was asked to delete the repository")
		}
	})

	t.Run("files, uploads, paging and errors", func(t *testing.T) {
		content := base64.StdEncoding.EncodeToString([]byte("# Hello\n"))
		contains(t, harness.Text(through(t, "write", "repoCreateFile", `,"filepath":"docs/a b.md","body":{"content":"`+content+`"}`)), `"status":201`)
		contains(t, harness.Text(through(t, "read", "repoGetRawFile", `,"filepath":"docs/a b.md"`)), "# Hello\n")
		issue := string(bodyOf(through(t, "write", "issueCreateIssue", `,"body":{"title":"one"}`)).Get("number"))
		through(t, "write", "issueCreateIssue", `,"body":{"title":"two"}`)
		upload := through(t, "write", "issueCreateIssueAttachment", `,"index":`+issue+`,"body":{"attachment":{"filename":"a.txt","text":"four"}}`)
		contains(t, harness.Text(upload), `"name":"a.txt","size":4`)
		contains(t, harness.Text(through(t, "read", "issueListIssues", `,"limit":1`)), `"x-total-count"`, `rel=\"next\"`)
		if missing := through(t, "read", "issueGetIssue", `,"index":999`); !missing.IsError || bodyOf(missing).String("message") == "" {
			t.Errorf("a missing issue gave %s", harness.Text(missing))
		}
	})

	t.Run("check reads the document from the app", func(t *testing.T) {
		contains(t, s.For(t).MustRun("check"), "The operations of git", "and 0 left out")
	})
}

func bodyOf(result *mcp.CallToolResult) wire.Object {
	return wire.ObjectOf([]byte(harness.Text(result))).Object("body")
}
