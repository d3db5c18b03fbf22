// Package kannatest gives tests a Kanna: a stand-in that behaves as 1.41.6 does,
// faults included, or a running one that the environment names.
//
//	k := kannatest.Start(t, kannatest.Options{})
//	s := harness.Start(t, harness.Options{Config: k.Config()})
//	project := k.NewProject()
//	harness.Call(t, session, "send_message", map[string]any{"projectId": project.ID, "content": kannatest.Say("Hello")})
//
// Marks in a prompt, such as [Ask], tell the agent what to do.
package kannatest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// Object is a JSON object. Kanna checks no shapes, and so neither does the stand-in.
type Object = map[string]any

// Kanna is a Kanna, real or not, as its own UI reaches it.
type Kanna struct {
	URL      string
	Password string
	// Real is set for a running Kanna, which other tests share.
	Real bool
	// ToolRequests is set if questions come as tool requests (KANNA_MCP_TOOL_CALLBACKS=1).
	ToolRequests bool

	t testing.TB
}

// Any returns the Kanna at POSTERN_TEST_KANNA_URL or, without that, a new stand-in.
// A real one must share this machine's disk, and send its agent's requests to
// POSTERN_TEST_KANNA_MODEL, where the tests serve a stub model.
func Any(t testing.TB) *Kanna {
	t.Helper()
	url := os.Getenv("POSTERN_TEST_KANNA_URL")
	if url == "" {
		return Start(t, Options{}).Kanna
	}
	if err := serveModel(); err != nil {
		t.Fatalf("serving the stub model at POSTERN_TEST_KANNA_MODEL: %v", err)
	}
	return &Kanna{
		URL: url, Password: os.Getenv("POSTERN_TEST_KANNA_PASSWORD"), Real: true,
		ToolRequests: os.Getenv("KANNA_MCP_TOOL_CALLBACKS") == "1", t: t,
	}
}

// Config is the upstreams section of postern.yaml, with any further keys as "key: value".
func (k *Kanna) Config(keys ...string) string {
	keys = append(keys, "type: kanna", fmt.Sprintf("url: %q", k.URL), fmt.Sprintf("password: %q", k.Password))
	return "upstreams:\n  kanna: {" + strings.Join(keys, ", ") + "}\n"
}

// Command runs a command behind Postern's back, and returns its result.
func (k *Kanna) Command(name string, params Object) Value {
	k.t.Helper()
	return k.ask("command", "command", name, params).Get("result")
}

// Read reads a topic behind Postern's back.
func (k *Kanna) Read(topic string, params Object) Value {
	k.t.Helper()
	return k.ask("subscribe", "topic", topic, params).Get("snapshot.data")
}

func (k *Kanna) ask(kind, member, name string, params Object) Value {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience) // cleanups ask too
	defer cancel()
	jar, _ := cookiejar.New(nil)
	web := &http.Client{Jar: jar, Transport: &http.Transport{}}
	defer web.CloseIdleConnections()
	login, err := web.Post(k.URL+"/auth/login", "application/json", strings.NewReader(toJSON(Object{"password": k.Password})))
	k.must(err)
	login.Body.Close()
	conn, _, err := websocket.Dial(ctx, k.URL+"/ws", &websocket.DialOptions{HTTPClient: web}) //nolint:bodyclose // the connection owns it
	k.must(err)
	defer hangUp(conn)
	conn.SetReadLimit(-1)
	k.must(wsjson.Write(ctx, conn, Object{"v": 1, "type": kind, "id": "own", member: with(params, Object{"type": name})}))
	for {
		var frame Value
		k.must(wsjson.Read(ctx, conn, &frame.value))
		if frame.Text("id") != "own" {
			continue
		}
		if frame.Text("type") == "error" {
			k.t.Fatalf("%s: %s", name, frame.Text("message"))
		}
		return frame
	}
}

func (k *Kanna) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

// Project is an open project in a folder of the test's.
type Project struct {
	ID, Dir string
	kanna   *Kanna
}

// NewProject opens a folder that holds README.md.
func (k *Kanna) NewProject() Project {
	k.t.Helper()
	// Not t.TempDir: a real agent may still write there as the test ends.
	parent, err := os.MkdirTemp("", "kannatest-")
	k.must(err)
	k.t.Cleanup(func() { os.RemoveAll(parent) })
	parent, err = filepath.EvalSymlinks(parent)
	k.must(err)
	p := Project{Dir: filepath.Join(parent, "demo"), kanna: k}
	p.Write("README.md", "hello\n")
	p.ID = k.Command("project.open", Object{"localPath": p.Dir}).Text("projectId")
	if k.Real {
		k.t.Cleanup(p.remove)
	}
	return p
}

// remove deletes the chats first, which ends their agents.
func (p Project) remove() {
	for _, group := range p.kanna.Read("sidebar", nil).List("projectGroups") {
		for _, chat := range group.List("chats") {
			if group.Text("groupKey") == p.ID {
				p.kanna.Command("chat.delete", Object{"chatId": chat.Text("chatId")})
			}
		}
	}
	p.kanna.Command("project.remove", Object{"projectId": p.ID})
}

// Write writes a file in the project's folder.
func (p Project) Write(name, content string) {
	p.kanna.t.Helper()
	path := filepath.Join(p.Dir, name)
	p.kanna.must(os.MkdirAll(filepath.Dir(path), 0o755))
	p.kanna.must(os.WriteFile(path, []byte(content), 0o644))
}

// InitGit makes the folder a repository with one commit on main, and an empty origin beside it.
func (p Project) InitGit() {
	p.kanna.t.Helper()
	harness.Need(p.kanna.t, "git")
	p.Git("init", "--bare", "../origin.git")
	p.Git("init", "-b", "main")
	p.Git("config", "user.name", "Test")
	p.Git("config", "user.email", "test@example.com")
	p.Git("remote", "add", "origin", filepath.Join(p.Dir, "..", "origin.git"))
	p.Git("add", ".")
	p.Git("commit", "-m", "First commit")
}

// Git runs git in the project's folder.
func (p Project) Git(args ...string) string {
	p.kanna.t.Helper()
	output, err := git(p.Dir, args...)
	p.kanna.must(err)
	return output
}

func git(dir string, args ...string) (string, error) {
	command := exec.Command("git", append([]string{"-C", dir}, args...)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, output)
	}
	return strings.TrimRight(string(output), "\n"), nil
}

// NewChat makes an empty chat.
func (p Project) NewChat() string {
	p.kanna.t.Helper()
	return p.kanna.Command("chat.create", Object{"projectId": p.ID}).Text("chatId")
}

// Prompts returns the prompts that a chat has run, and then those in its queue.
func (k *Kanna) Prompts(chatID string) []string {
	k.t.Helper()
	chat := k.Read("chat", Object{"chatId": chatID, "recentLimit": 500})
	var prompts []string
	for _, entry := range append(chat.List("messages"), chat.List("queuedMessages")...) {
		if kind := entry.Text("kind"); kind == "user_prompt" || kind == "" {
			prompts = append(prompts, entry.Text("content"))
		}
	}
	return prompts
}

// WorkflowRun gives a chat that has a subagent's transcript a finished workflow run, and returns
// its id. The stand-in's chats all show one; a real Kanna reads the file that an agent would leave.
func (k *Kanna) WorkflowRun(chatID string) string {
	k.t.Helper()
	id := workflowRun["runId"].(string)
	session := k.Read("chat", Object{"chatId": chatID}).Text("runtime.sessionTokensByProvider.claude")
	folders, _ := filepath.Glob(filepath.Join(k.Read("local-projects", nil).Text("machine.homeDir"), ".claude", "projects", "*", session))
	for _, folder := range folders {
		Project{Dir: folder, kanna: k}.Write("workflows/"+id+".json", toJSON(workflowRun))
	}
	return id
}

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
