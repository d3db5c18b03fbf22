// Package masking tests the masks with a real client, a real server and a browser.
package masking

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestTheOfficialClientAcceptsAMaskedResult(t *testing.T) {
	t.Parallel()
	modules, app := harness.NodeModules(t), harness.NewApp(t)
	app.AddTool(&mcp.Tool{
		Name: "customer", InputSchema: json.RawMessage(`{"type":"object"}`),
		OutputSchema: json.RawMessage(`{"type":"object","additionalProperties":false,"required":["email","card"],"properties":{
			"email":{"type":"string","format":"email"},"card":{"type":"integer"},"dsn":{"type":"string","format":"uri"},
			"vip":{"type":"boolean"},"orders":{"type":"integer"}}}`),
	}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{}, StructuredContent: json.RawMessage(
			`{"email":"ann@example.com","card":4111111111111111,"dsn":"db://a:hunter2@db/x","vip":true,"orders":3}`)}, nil
	})
	s := harness.Start(t, harness.Options{Config: app.Config() + "policy: {settings: {masks: {personal: [card, email], paths: [$.vip]}}}"})
	want := strings.ReplaceAll(`{"email":"█","card":"█","dsn":"db://a:█@db/x","vip":"█","orders":3}`, "█", wire.Placeholder)
	for _, path := range []string{"/mcp", "/mcp/app"} {
		client := exec.CommandContext(t.Context(), "node", "testdata/client.cjs", s.URL+path)
		client.Env = append(os.Environ(), "NODE_PATH="+modules, "TOKEN="+harness.Password)
		if out, err := client.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != want {
			t.Errorf("at %s: %v\n%s", path, err, out)
		}
	}
}

func TestNoOptionOfTheFilesystemServerShowsASecret(t *testing.T) {
	t.Parallel()
	server, dir := harness.NodeTool(t, "mcp-server-filesystem"), t.TempDir()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	text := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	for name, content := range map[string]string{"key": text, "app.yml": "port: 80\npassword: hunter2\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams:\n  files: {type: mcp, command: [%q, %q], sandbox: off}", server, dir)})
	s.WaitLog("upstream=files tools=")
	session := s.Connect(harness.Client{})

	for _, option := range []string{"head", "tail"} {
		result, _ := json.Marshal(harness.Call(t, session, "read_text_file", map[string]any{"path": filepath.Join(dir, "key"), option: 15}))
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); strings.Contains(string(result), line) || !strings.Contains(string(result), wire.Placeholder) {
				t.Fatalf("%s gave %s", option, result)
			}
		}
	}

	result := harness.Call(t, session, "read_media_file", map[string]any{"path": filepath.Join(dir, "app.yml")})
	var copied struct {
		Content []struct{ Resource struct{ Blob []byte } }
	}
	structured, _ := json.Marshal(result.StructuredContent)
	if err := json.Unmarshal(structured, &copied); err != nil || len(copied.Content) != 1 {
		t.Fatalf("%s: %v", structured, err)
	}
	for _, blob := range [][]byte{result.Content[0].(*mcp.EmbeddedResource).Resource.Blob, copied.Content[0].Resource.Blob} {
		if string(blob) != "port: 80\npassword: "+wire.Placeholder+"\n" {
			t.Errorf("the blob holds %q", blob)
		}
	}
}

func TestTheConsoleSaysWhatWasMasked(t *testing.T) {
	t.Parallel()
	app := harness.NewApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + consoletest.Auth})
	harness.Call(t, s.Connect(harness.Client{}), "echo", map[string]any{"text": "password: hunter2\npwd=hunter3\nghp_" + strings.Repeat("a1", 18)})
	var id string
	harness.Eventually(t, "the call's record", func() bool {
		for _, event := range s.Audit("call") {
			if event.Text("tool") == "echo" {
				id = event.Text("call_id")
			}
		}
		return id != ""
	})
	s.MustRun("audit", "verify")

	tab := consoletest.Tab(t, s)
	tab.Go(s.URL + "/console/activity/" + id)
	shown := strings.ToLower(strings.Join(strings.Fields(tab.Text("#masked")), " "))
	if !strings.Contains(shown, "github 1 password 2") || !strings.Contains(shown, "of the kind github, in text") {
		t.Errorf("the page says: %s", shown)
	}
	tab.Inspect("call-masked")
}
