// Package clients_test has real MCP clients sign in to the built binary and
// call a tool. They need no account: a stub stands in for the model.
package clients_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestMain(m *testing.M) { harness.Main(m) }

const echoed = "through the postern"

// desk is one person's machine, with an empty home, and Postern in front of an app.
type desk struct {
	*harness.Server
	t         *testing.T
	app       *harness.App
	endpoint  string
	home      string
	env       []string
	documents map[string]string
}

// newDesk pins a metadata document for each client id given, with that redirect
// URI. With none, Postern does not advertise documents, and clients register.
func newDesk(t *testing.T, documents map[string]string) *desk {
	t.Parallel()
	d := &desk{t: t, app: harness.NewApp(t), home: t.TempDir(), documents: documents}
	files, pinned := map[string]string{}, []string{}
	for id, redirectURI := range documents {
		name := fmt.Sprintf("client%d.json", len(files))
		files[name], pinned = fmt.Sprintf(`{"client_id":%q,"client_name":"Pinned","redirect_uris":[%q]}`, id, redirectURI), append(pinned, name)
	}
	d.Server = harness.Start(t, harness.Options{Files: files, Config: d.app.Config() + fmt.Sprintf(
		"auth: {password: %s, client_metadata: {enabled: %t, pinned: [%s]}}", harness.Password, len(pinned) > 0, strings.Join(pinned, ", "))})
	d.endpoint = d.URL + "/mcp"

	// Whatever a client wants from its vendor ends at this proxy.
	nowhere := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	d.write("browser", "#!/bin/sh\nprintf '%s\\n' \"$1\" >> \"$HOME/opened\"\n")
	d.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + d.home, "TERM=dumb", "BROWSER=" + filepath.Join(d.home, "browser"),
		"HTTPS_PROXY=" + nowhere, "HTTP_PROXY=" + nowhere, "NO_PROXY=127.0.0.1,localhost",
		"DO_NOT_TRACK=1", "DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1", "DISABLE_AUTOUPDATER=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	}
	return d
}

func (d *desk) write(name, text string) {
	path := filepath.Join(d.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		d.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		d.t.Fatal(err)
	}
}

func freePort(t *testing.T) string {
	_, port, _ := strings.Cut(harness.FreeAddr(t), ":")
	return port
}

// program is a running client.
type program struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.Writer
	stdout *bufio.Scanner
	stderr string // the file
}

func (d *desk) start(path string, args ...string) *program {
	d.t.Helper()
	ctx, stop := context.WithTimeout(context.Background(), 2*harness.Patience)
	p := &program{Cmd: exec.CommandContext(ctx, path, args...), t: d.t, stderr: filepath.Join(d.t.TempDir(), "stderr")}
	stderr, err := os.Create(p.stderr)
	if err != nil {
		d.t.Fatal(err)
	}
	defer stderr.Close()
	p.Dir, p.Env, p.Stderr, p.WaitDelay = d.home, d.env, stderr, time.Second
	// A launcher's children end with it.
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }
	p.stdin, _ = p.StdinPipe()
	stdout, _ := p.StdoutPipe()
	p.stdout = bufio.NewScanner(stdout)
	p.stdout.Buffer(nil, 16<<20)
	if err := p.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() {
		stop()
		_ = p.Wait()
		if log, _ := os.ReadFile(p.stderr); d.t.Failed() && len(log) > 0 {
			d.t.Logf("%s wrote:\n%s", p, log)
		}
	})
	return p
}

// finish waits for success, and returns the rest of the output.
func (p *program) finish() string {
	p.t.Helper()
	var output strings.Builder
	for p.stdout.Scan() {
		output.WriteString(p.stdout.Text() + "\n")
	}
	if err := p.Wait(); err != nil {
		p.t.Fatalf("%s: %v\n%s", p, err, &output)
	}
	return output.String()
}

// ask sends a line of JSON-RPC, and returns the result if it has an id.
func (p *program) ask(line string) json.RawMessage {
	p.t.Helper()
	type message struct {
		ID            int
		Method        string
		Result, Error json.RawMessage
	}
	var sent message
	if _, err := fmt.Fprintln(p.stdin, line); err != nil || json.Unmarshal([]byte(line), &sent) != nil {
		p.t.Fatalf("sending %s: %v", line, err)
	}
	for sent.ID != 0 {
		var got message
		if !p.stdout.Scan() {
			p.t.Fatalf("no answer to %s", line)
		}
		if json.Unmarshal(p.stdout.Bytes(), &got) == nil && got.ID == sent.ID && got.Method == "" {
			if got.Error != nil {
				p.t.Fatalf("%s: %s", sent.Method, got.Error)
			}
			return got.Result
		}
	}
	return nil
}

// allowOpened waits for a client to open the browser, and plays the person.
func (d *desk) allowOpened() {
	d.t.Helper()
	var opened []byte
	harness.Eventually(d.t, "the client to open a browser", func() bool {
		opened, _ = os.ReadFile(filepath.Join(d.home, "opened"))
		return slices.Contains(opened, '\n')
	})
	address, _, _ := strings.Cut(string(opened), "\n")
	d.allow(address)
}

func (d *desk) allow(address string) {
	d.t.Helper()
	encoded, ours := strings.CutPrefix(address, d.URL+"/oauth/authorize?")
	query, _ := url.ParseQuery(encoded)
	// Postern would look for a document that is not pinned on the internet.
	if id := query.Get("client_id"); !ours || strings.Contains(id, "://") && d.documents[id] == "" {
		d.t.Fatalf("the client opened %s", address)
	}
	last := forms.New(nil, d.URL).Open(address).Allow(harness.Password)
	if last.Leaves == nil || last.Leaves.Hostname() != "127.0.0.1" && last.Leaves.Hostname() != "localhost" {
		d.t.Fatalf("the browser is sent to %v: %s", last.Leaves, last.Text())
	}
	harness.Eventually(d.t, "the client's callback to answer", func() bool { return forms.New(nil).Open(last.Leaves.String()).Err == nil })
}

// wantEchoed checks that the client got the answer, that the app was called
// once, and how the audit log says that the caller signed in.
func (d *desk) wantEchoed(output, via, clientID string) {
	d.t.Helper()
	if !strings.Contains(output, echoed) || !slices.Equal(d.app.Calls(), []string{"echo"}) {
		d.t.Fatalf("the app saw %v, and the client says: %s", d.app.Calls(), output)
	}
	harness.Eventually(d.t, "the call to be audited as via "+via+" "+clientID, func() bool {
		return slices.ContainsFunc(d.Audit("call"), func(e harness.Event) bool {
			return e.Text("tool") == "echo" && e.Text("via") == via && strings.HasPrefix(e.Text("client_id"), clientID)
		})
	})
}

// forceRefresh makes the client's access token useless, and leaves its refresh token.
func (d *desk) forceRefresh() {
	d.MustRun("keys", "rotate", "--revoke")
	d.WaitAudit("key_rotated", 1)
	d.Restart()
}

func (d *desk) wantRefreshed() {
	d.t.Helper()
	if issued := d.Audit("token_issued"); len(issued) < 2 || issued[1].Text("step") != "refresh" {
		d.t.Errorf("the client did not refresh: %v", issued)
	}
}
