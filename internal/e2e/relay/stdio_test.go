//go:build unix

package relay

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func childConfig(t *testing.T, revision string) string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("upstreams:\n  app: {type: mcp, command: [%q], hung_after: 5s, env: {%s: %q, API_KEY: plain-looking-value, NODE_ENV: production}}\n", self, childVariable, revision)
}

func eachChild(t *testing.T, test func(*testing.T, *harness.Server)) {
	t.Parallel()
	for _, revision := range harness.Revisions {
		t.Run(revision+" child", func(t *testing.T) {
			t.Parallel()
			options := withPolicy(childConfig(t, revision), "package postern.request\n"+maskSekret)
			options.Env = []string{"SERVERS_OWN=1"}
			test(t, harness.Start(t, options))
		})
	}
}

var usualVariable = regexp.MustCompile(`(?i)^(PATH|HOME|TMPDIR|TZ|LANG\w*|LC_\w+|\w+_PROXY|SSL_CERT_\w+|\w+_CA(_CERTS|_BUNDLE|INFO))=`)

func TestAChildGetsLittleAndItsLogIsMasked(t *testing.T) {
	eachChild(t, func(t *testing.T, s *harness.Server) {
		for _, revision := range harness.Revisions {
			client := newRawClient(t, s, revision)
			environment := strings.Split(client.call("environment", `{}`).text(), "\n")
			environment = slices.DeleteFunc(environment, func(line string) bool {
				return usualVariable.MatchString(line) || strings.HasPrefix(line, childVariable)
			})
			equal(t, "the environment", strings.Join(environment, " "), "API_KEY=[postern:redacted] NODE_ENV=production")
			equal(t, "what it may ask", client.call("capabilities", `{}`).text(), "false false false")
		}
		s.WaitLog("my key is [postern:redacted] and [postern:redacted]")
		lacks(t, s.Log(), "plain-looking-value", "SEKRET")
	})
}

func TestAChildsFaultCostsOneCall(t *testing.T) {
	eachChild(t, func(t *testing.T, s *harness.Server) {
		client := newRawClient(t, s, harness.Revision2025)
		equal(t, "a print before the answer", client.call("chatter", `{}`).text(), "done")
		for tool, says := range map[string]string{"hang": "it hung", "exit": "exit status 3"} {
			contains(t, client.call(tool, `{}`).text(), `"app"`, says)
			equal(t, "the call after "+tool, client.call("echo", `{"a":1}`).text(), `{"a":1}`)
		}
	})
}

func TestCallersOfOneChildSeeOnlyTheirOwnMessages(t *testing.T) {
	eachChild(t, func(t *testing.T, s *harness.Server) {
		subscriber, bystander := newRawClient(t, s, harness.Revision2025), newRawClient(t, s, harness.Revision2025, bearer(s.Token("bystander")))
		subscribed, unsubscribed := subscriber.open("", ""), bystander.open("", "")
		subscriber.ask("resources/subscribe", `{"uri":"`+watched+`"}`)
		var callers sync.WaitGroup
		for i := range 20 {
			client := newRawClient(t, s, harness.Revisions[i%2])
			callers.Go(func() {
				// They all use one id and one progress token.
				got := client.ask("tools/call", fmt.Sprintf(`{"name":"progress","arguments":{"who":"caller-%d."},"_meta":{"progressToken":1}}`, i))
				contains(t, got.Body, fmt.Sprintf("caller-%d.", i), `"progressToken":1`)
				equal(t, "the callers named", strings.Count(got.Body, "caller-"), 1)
			})
		}
		callers.Wait()
		bystander.call("touch", `{}`)
		subscribed.until("resources/updated")
		s.Stop()
		lacks(t, unsubscribed.rest(), "data:")
	})
}

// gone also counts a process that has ended and waits to be reaped.
func gone(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
}

func TestAChildAndItsOwnChildrenEndWithPostern(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: childConfig(t, harness.Revision2025)})
	var child, grandchild int
	if _, err := fmt.Sscan(newRawClient(t, s, harness.Revision2026).call("spawn", `{}`).text(), &child, &grandchild); err != nil {
		t.Fatal(err)
	}
	if group, _ := syscall.Getpgid(grandchild); group != child {
		t.Errorf("the process group is %d, not the child's own, %d", group, child)
	}
	s.Stop()
	harness.Eventually(t, "both to end", func() bool { return gone(child) && gone(grandchild) })
}

func TestAChildThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "upstreams:\n  app: {type: mcp, command: [no-such-program]}"})
	contains(t, newRawClient(t, s, harness.Revision2026).call("echo", `{}`).text(), "cannot be started", "no-such-program", "Check its command")
}

func TestReferenceServersMergeWithAnHTTPAppForTwentyCallers(t *testing.T) {
	t.Parallel()
	everything, filesystem := harness.NodeTool(t, "mcp-server-everything"), harness.NodeTool(t, "mcp-server-filesystem")
	folder, app := t.TempDir(), harness.NewApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + fmt.Sprintf(`
		  everything: {type: mcp, command: [%q, stdio], prefix: e_}
		  files: {type: mcp, command: [%q, %q], prefix: files_}`, everything, filesystem, folder)})
	s.WaitLog("upstream=everything tools=")
	s.WaitLog("upstream=files tools=")
	var callers sync.WaitGroup
	var sessions []*mcp.ClientSession
	for i := range 20 {
		sessions = append(sessions, s.Connect(harness.Client{Revision: harness.Revisions[i%2], Token: s.Token(fmt.Sprint("caller", i))}))
	}
	contains(t, fmt.Sprint(harness.Tools(t, sessions[0])), "[echo e_", "e_get-sum", "files_read_text_file")
	for i, session := range sessions {
		callers.Go(func() {
			path := filepath.Join(folder, fmt.Sprint(i))
			for round := range 5 {
				text := fmt.Sprintf("caller %d, round %d", i, round)
				equal(t, "the HTTP echo", harness.Text(harness.Call(t, session, "echo", map[string]string{"text": text})), text)
				equal(t, "the child's echo", harness.Text(harness.Call(t, session, "e_echo", map[string]string{"message": text})), "Echo: "+text)
				harness.Call(t, session, "files_write_file", map[string]string{"path": path, "content": text})
				equal(t, "the file", harness.Text(harness.Call(t, session, "files_read_text_file", map[string]string{"path": path})), text)
			}
		})
	}
	callers.Wait()
}
