// Package rest_test puts REST apps behind the binary.
package rest_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestMain(m *testing.M) { harness.Main(m) }

func example(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "rest", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "127.0.0.1:8780", "${ADDR}")
}

func contains(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %s", want, got)
		}
	}
}

// echo answers with a list: what it was asked, and with which credential.
type echo struct {
	url  string
	mu   sync.Mutex
	seen []string
}

func newEcho(t *testing.T) *echo {
	e := &echo{}
	e.url = harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		line := strings.TrimSpace(r.Method + " " + r.RequestURI + " " + string(body))
		e.mu.Lock()
		e.seen = append(e.seen, line)
		e.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Link", "<"+r.RequestURI+">")
		fmt.Fprintf(w, `[{"asked":%q,"as":%q,"phone":"555"}]`, line, r.Header.Get("Authorization"))
	}))
	return e
}

func (e *echo) saw(start string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.ContainsFunc(e.seen, func(line string) bool { return strings.HasPrefix(line, start) })
}

func TestTheExampleOfRoutesInBothEras(t *testing.T) {
	t.Parallel()
	app := newEcho(t)
	s := harness.Start(t, harness.Options{
		Config: strings.ReplaceAll(example(t, "routes.yaml"), "http://127.0.0.1:8123", app.url),
		Env:    []string{"POSTERN_PASSWORD=" + harness.Password, "HOME_TOKEN=token-of-the-house"},
	})
	for _, revision := range harness.Revisions {
		session := s.Connect(harness.Client{Revision: revision})
		state := harness.Call(t, session, "lamp_state", `{"entity":"light.kitchen"}`)
		contains(t, harness.Text(state), "GET /api/states/light.kitchen", `"as":"`, wire.Placeholder)
		if _, isObject := state.StructuredContent.(map[string]any); !isObject || strings.Contains(harness.Text(state), "token-of") {
			t.Errorf("%s: a list is not inside an object, or the token is not masked: %+v", revision, state)
		}
		contains(t, harness.Text(harness.Call(t, session, "lamp_history", `{"entity":"a"}`)), "GET /api/history/period?filter_entity_id=a")
		harness.Call(t, session, "lamp_on", `{"body":{"level":9007199254740993}}`)
	}
	if !app.saw(`POST /api/services/light/turn_on {"level":9007199254740993}`) {
		t.Error("the body did not arrive digit for digit")
	}
}

const shop = `openapi: 3.0.3
paths:
  /orders: {get: {operationId: list}, post: {operationId: add}, trace: {operationId: trace}}
  /find: {post: {operationId: find}}
  /orders/{id}:
    parameters: [{name: id, in: path, schema: {type: integer}}]
    delete: {operationId: remove}
    put: {operationId: replace}
  /admin: {get: {operationId: admin}}
`

func TestEveryGuardHoldsForAnOperation(t *testing.T) {
	t.Parallel()
	app := newEcho(t)
	s := harness.Start(t, harness.Options{
		Config: `
			upstreams: {shop: {type: openapi, url: "` + app.url + `", document: shop.yaml, query: {key: key-of-the-shop}, operations: {deny: [admin]}}}
			policy:
			  paths: [policy]
			  settings:
			    read_only: ["token:reader"]
			    risk: [{tools: [find], risk: read}]
			    masks: {paths: [phone]}`,
		Files: map[string]string{"shop.yaml": shop, "policy/rules.rego": `package postern.request
deny contains {"rule": "no-put", "message": "No."} if input.tool.http == {"method": "PUT", "path": "/orders/{id}"}`},
	})
	writer, reader := s.Connect(harness.Client{}), s.Connect(harness.Client{Token: s.Token("reader")})
	if tools := harness.Tools(t, writer); len(tools) != 5 || slices.Contains(tools, "admin") {
		t.Errorf("the tools are %v", tools)
	}
	listed := harness.Text(harness.Call(t, reader, "list", nil))
	if !app.saw("GET /orders?key=key-of-the-shop") || strings.Contains(listed, "key-of") || strings.Contains(listed, "555") {
		t.Errorf("the key was not sent, or is not masked, or the phone is not: %s", listed)
	}
	if harness.Call(t, reader, "find", nil).IsError {
		t.Error("the setting did not make a POST a read")
	}
	for rule, result := range map[string]*mcp.CallToolResult{
		"read-only": harness.Call(t, reader, "add", nil), "no-put": harness.Call(t, writer, "replace", `{"id":1}`), "schema": harness.Call(t, writer, "remove", `{"id":"x"}`),
	} {
		if harness.Refusal(result) != rule || app.saw("POST /orders") || app.saw("PUT") || app.saw("DELETE") {
			t.Errorf("want a refusal by %s, got one by %q: %s", rule, harness.Refusal(result), harness.Text(result))
		}
	}
	contains(t, harness.Text(harness.Call(t, writer, "remove", `{"id":"7"}`)), "DELETE /orders/7")
	harness.Eventually(t, "the record of the deletion", func() bool {
		return slices.ContainsFunc(s.Audit("call"), func(e harness.Event) bool {
			return e.Text("risk") == "destructive" && e.Text("outcome") == "ok" && strings.Contains(e.Text("http"), "/orders/{id}")
		})
	})
	s.MustRun("policy", "eval", "--tool", "replace", "--expect", "refused")
	contains(t, s.MustRun("policy", "eval", "--tool", "list", "--expect", "allowed"), "(read)")

	s.WriteFile("shop.yaml", strings.Replace(shop, "operationId: list", "operationId: all", 1))
	if !s.Reload() || !slices.Contains(harness.Tools(t, s.Connect(harness.Client{})), "all") {
		t.Error("a reload did not read the changed document")
	}
	s.WriteFile("shop.yaml", "paths: [")
	if s.Reload() || harness.Call(t, s.Connect(harness.Client{}), "all", nil).IsError {
		t.Error("a broken document replaced the good one")
	}
}

func TestCheckNamesWhatIsLeftOutAndEachMistake(t *testing.T) {
	t.Parallel()
	app := harness.Serve(t, http.NotFoundHandler())
	for keys, c := range map[string]struct {
		fails bool
		want  string
	}{
		"document: shop.yaml":                            {false, "Left out:  trace (TRACE /orders): TRACE would"},
		"document: " + app + "/openapi.json":             {false, "HTTP 404. Check the URL under document"},
		"document: absent.yaml":                          {true, "absent.yaml: no such file or directory). Give a file, or a URL"},
		"document: postern.yaml":                         {true, "no `openapi` or `swagger` key"},
		"document: shop.yaml, operations: {deny: [adm]}": {true, "guards nothing"},
		"document: shop.yaml, operations: {allow: []}":   {true, "this allows nothing"},
		"prefix: a_":                          {true, "give the app's OpenAPI document"},
		"routes: {a: {get: /a, put: /a}}":     {true, "routes.a: give one of get"},
		`routes: {a: {get: "` + app + `/a"}}`: {true, "routes.a.get: its path is a whole URL"},
	} {
		s := harness.New(t, harness.Options{Config: `upstreams: {shop: {type: openapi, url: "` + app + `", ` + keys + `}}`, Files: map[string]string{"shop.yaml": shop}})
		out := s.Run("check")
		if contains(t, out.Stdout+out.Stderr, c.want); (out.Code != 0) != c.fails {
			t.Errorf("%s: exit %d", keys, out.Code)
		}
	}
}
