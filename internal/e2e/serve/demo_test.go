package serve_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestDemoShowsFourCallsAndKeepsServing(t *testing.T) {
	t.Parallel()
	client, scratch := harness.New(t, harness.Options{}), t.TempDir()
	screen, err := os.Create(filepath.Join(client.Dir, "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	demo := exec.CommandContext(t.Context(), harness.Binary(t), "demo", "--listen", client.Addr)
	demo.Env, demo.Stdout, demo.Stderr = []string{"TMPDIR=" + scratch}, screen, screen
	if err := demo.Start(); err != nil {
		t.Fatal(err)
	}
	shows := func(pattern string) (match []string) {
		t.Helper()
		harness.Eventually(t, "the demo to show "+pattern, func() bool {
			text, _ := os.ReadFile(screen.Name())
			if strings.Contains(string(text), "postern: ") {
				t.Fatalf("the demo failed:\n%s", text)
			}
			match = regexp.MustCompile(pattern).FindStringSubmatch(string(text))
			return match != nil
		})
		return match
	}
	shows(`Allowed.*\n.*add_task.*\n.*#4 Try Postern\n.* ok .*board/add_task`)
	shows(`Masked.*\n.*get_task.*\n.*key AKIAIOSFODNN7EXAMPLE\n.*key \[postern:redacted\]\n.*comment.*email task 2.*\n.* ok .*board/get_task`)
	shows(`Refused.*\n.*delete_task.*\n.*Only people.*\n.* denied .*board/delete_task.*no-deleting`)
	shows(`Leak stopped.*\n.*email_task.*\n.*could carry private data outward.*\n.* held .*board/email_task.*flow`)
	shows("Still serving")

	session := client.Connect(harness.Client{Token: shows(`Password +(\S+)`)[1]})
	wantRule(t, session, "get_task", `{"id":1}`, "") // so it was not deleted
	wantRule(t, session, "email_task", `{"id":2,"to":"ann@example.com"}`, "")
	harness.Eventually(t, "a call to appear", func() bool {
		wantRule(t, session, "list_tasks", `{}`, "")
		return strings.Contains(shows(`(?s)Still serving.*`)[0], "board/list_tasks")
	})
	if err := os.WriteFile(shows(`/\S+demo\.rego`)[0], []byte(denying("list_tasks")), 0o600); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the edited rule to apply", func() bool {
		return harness.Refusal(harness.Call(t, session, "list_tasks", `{}`)) == "mine"
	})

	if err := demo.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := demo.Wait(); err != nil {
		t.Errorf("after Ctrl-C: %v", err)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
}
