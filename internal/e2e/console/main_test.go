// Package console_test uses the console through the binary, with and without Chromium.
package console_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	formType = "Content-Type: application/x-www-form-urlencoded"
	ping     = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	// roomToGuess keeps the throttles out of tests that are about something else.
	roomToGuess = "\npolicy: {settings: {login: {guesses: {max: 100, per: 1s}, admin_guesses: {max: 100, per: 1s}}}}\n"
)

// rules take their names, keys and messages from the argument "text".
const rules = `package postern.request

_text := object.get(input.action.arguments, "text", "")

hold contains {"rule": concat(" ", ["ask", _text]), "message": _text} if input.action.name == "pay"

hold contains {"rule": "wait", "message": "Soon.", "release_after": "10m"} if input.action.name == "post"

deny contains {"rule": concat(" ", ["never", _text]), "message": _text} if input.action.name == "drop"

limit contains {"rule": concat(" ", ["two", _text]), "key": _text, "max": 2, "per": "1h"} if input.action.name == "spend"
`

// start serves an app with the tools that the rules name. Each answers with its arguments.
func start(t *testing.T, config string, moreTools ...string) (*harness.Server, *harness.App) {
	t.Helper()
	app := harness.NewApp(t)
	for _, name := range append([]string{"pay", "post", "drop", "spend"}, moreTools...) {
		app.Tool(name, nil, func(_ context.Context, arguments json.RawMessage) string { return string(arguments) })
	}
	return harness.Start(t, harness.Options{
		Config: "approvals: {wait: 1ms}\n" + app.Config() + config, Files: map[string]string{"policy/rules.rego": rules},
	}), app
}

// hold makes a call that is held, and returns the hold's id.
func hold(t *testing.T, session *mcp.ClientSession, tool, text string) string {
	t.Helper()
	result := harness.Call(t, session, tool, map[string]string{"text": text})
	refusal, _ := result.Meta["postern/refusal"].(map[string]any)
	id, _ := refusal["approval_id"].(string)
	if id == "" {
		t.Fatalf("%s was not held: %s", tool, harness.Text(result))
	}
	return id
}

// admin is a session, for requests that no page would send.
type admin struct{ secret, cookie, csrf string }

var csrfField = regexp.MustCompile(`name="csrf" value="(\w+)"`)

func signIn(t *testing.T, s *harness.Server) admin {
	t.Helper()
	b := consoletest.Forms(t, s)
	return sessionOf(t, b, b.Open(s.URL+"/console"))
}

func sessionOf(t *testing.T, b *forms.Browser, page *forms.Page) admin {
	t.Helper()
	cookies := b.Jar.Cookies(page.URL)
	if len(cookies) != 1 {
		t.Fatalf("the cookies are %v", cookies)
	}
	return admin{cookies[0].Value, "Cookie: " + cookies[0].String(), csrfField.FindStringSubmatch(page.HTML)[1]}
}

func (a admin) isIn(s *harness.Server) bool {
	return s.Do(http.MethodGet, "/console/tools", "", a.cookie).Status == http.StatusOK
}

func (a admin) post(s *harness.Server, path, form string) harness.Response {
	return s.Do(http.MethodPost, path, form+"&csrf="+a.csrf, formType, a.cookie)
}

// authorize registers a client, and takes a browser to Postern's sign-in page for it.
func authorize(t *testing.T, s *harness.Server, name string, providers ...string) (page *forms.Page, redeem func(*forms.Page) string) {
	t.Helper()
	const callback, verifier, challenge = "http://127.0.0.1:9/cb", "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
	metadata, _ := json.Marshal(map[string]any{"client_name": name, "redirect_uris": []string{callback}, "token_endpoint_auth_method": "none"})
	id := field(t, s.Do(http.MethodPost, "/oauth/register", string(metadata), "Content-Type: application/json").Body, "client_id")
	page = forms.New(nil, append(providers, s.URL)...).Open(s.URL + "/oauth/authorize?" + url.Values{
		"client_id": {id}, "redirect_uri": {callback}, "response_type": {"code"}, "code_challenge": {challenge}, "code_challenge_method": {"S256"},
	}.Encode())
	return page, func(end *forms.Page) string {
		t.Helper()
		if end.Leaves == nil {
			t.Fatalf("signing in ended at: %s", end.Text())
		}
		form := url.Values{"grant_type": {"authorization_code"}, "client_id": {id}, "code": {end.Leaves.Query().Get("code")}, "code_verifier": {verifier}}
		return field(t, s.Do(http.MethodPost, "/oauth/token", form.Encode(), formType).Body, "access_token")
	}
}

func accessToken(t *testing.T, s *harness.Server, clientName string) string {
	t.Helper()
	page, redeem := authorize(t, s, clientName)
	return redeem(page.Allow(harness.Password))
}

func field(t *testing.T, object, name string) string {
	t.Helper()
	var fields harness.Event
	if err := json.Unmarshal([]byte(object), &fields); err != nil || fields.Text(name) == "" {
		t.Fatalf("there is no %s in %s", name, object)
	}
	return fields.Text(name)
}

func statusWith(s *harness.Server, token string) int {
	return s.Post("/mcp", ping, "Authorization: Bearer "+token).Status
}

// wantAudited waits for an event that names who did it, and has the other fields and values.
func wantAudited(t *testing.T, s *harness.Server, event, by string, fieldsAndValues ...string) {
	t.Helper()
	harness.Eventually(t, event+" by "+by+" "+strings.Join(fieldsAndValues, " "), func() bool {
		return slices.ContainsFunc(s.Audit(event), func(e harness.Event) bool {
			for pair := range slices.Chunk(append([]string{"by", by, "address", "127.0.0.1"}, fieldsAndValues...), 2) {
				if e.Text(pair[0]) != pair[1] {
					return false
				}
			}
			return true
		})
	})
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
