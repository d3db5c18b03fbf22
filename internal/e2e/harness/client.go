package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// One protocol revision of each era.
const (
	Revision2026 = "2026-07-28"
	Revision2025 = "2025-11-25"
)

// Revisions is for tests that run once for each era.
var Revisions = []string{Revision2026, Revision2025}

// Client describes a go-sdk client. The zero value speaks 2026-07-28 to /mcp, with [Password].
type Client struct {
	Revision string
	Path     string
	Token    string
	Name     string // what it calls itself
	Options  *mcp.ClientOptions
}

// Connect connects a client, which the test's end closes.
func (s *Server) Connect(client Client) *mcp.ClientSession {
	s.t.Helper()
	session, err := s.TryConnect(client)
	if err != nil {
		s.t.Fatalf("connecting: %v", err)
	}
	if got, want := session.InitializeResult().ProtocolVersion, cmp.Or(client.Revision, Revision2026); got != want {
		s.t.Fatalf("the client asked for %s and got %s", want, got)
	}
	return session
}

// TryConnect is [Server.Connect] for a client that may be refused.
func (s *Server) TryConnect(client Client) (*mcp.ClientSession, error) {
	transport := &mcp.StreamableClientTransport{
		Endpoint:   s.URL + cmp.Or(client.Path, "/mcp"),
		HTTPClient: &http.Client{Transport: bearer{cmp.Or(client.Token, Password), s.HTTP.Transport}},
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: cmp.Or(client.Name, "harness"), Version: "1"}, client.Options).
		Connect(s.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: client.Revision})
	if err == nil {
		s.t.Cleanup(func() { session.Close() })
	}
	return session, err
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(r)
}

// Call calls a tool. Its arguments are JSON in a string, any value that marshals to an object, or nil.
func Call(t testing.TB, session *mcp.ClientSession, tool string, arguments any) *mcp.CallToolResult {
	t.Helper()
	if text, ok := arguments.(string); ok {
		arguments = json.RawMessage(text)
	}
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		t.Fatalf("calling %s: %v", tool, err)
	}
	return result
}

// Tools returns the names of the tools on every page of the list.
func Tools(t testing.TB, session *mcp.ClientSession) []string {
	t.Helper()
	var names []string
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatalf("listing tools: %v", err)
		}
		names = append(names, tool.Name)
	}
	return names
}

// Text joins the text blocks of a result.
func Text(result *mcp.CallToolResult) string {
	var texts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// Refusal is the rule by which Postern refused a call, or "" if it did not.
func Refusal(result *mcp.CallToolResult) string {
	refusal, _ := result.Meta["postern/refusal"].(map[string]any)
	rule, _ := refusal["rule"].(string)
	return rule
}

// Response is an HTTP response that has been read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends one HTTP request with no more than the headers given, each as "Name: value".
func (s *Server) Do(method, path, body string, headers ...string) Response {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, strings.TrimSpace(value))
	}
	request.Host = request.Header.Get("Host")
	response, err := s.HTTP.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatalf("reading the answer to %s %s: %v", method, path, err)
	}
	return Response{response.StatusCode, response.Header, string(answer)}
}

// Post sends JSON as an MCP client with [Password] does. The headers given replace its own.
func (s *Server) Post(path, body string, headers ...string) Response {
	s.t.Helper()
	usual := []string{"Authorization: Bearer " + Password, "Content-Type: application/json", "Accept: application/json, text/event-stream"}
	return s.Do(http.MethodPost, path, body, append(usual, headers...)...)
}
