package doctor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	revision2026 = "2026-07-28"
	// revisionCodex is the oldest that a common client asks for by default.
	revisionCodex = "2025-06-18"

	maxPages        = 1000
	maxMessageBytes = 64 << 20
)

// authorized adds the token to requests, and keeps the latest refusal, of which
// the SDK reports too little.
type authorized struct {
	next    http.RoundTripper
	token   string
	refusal atomic.Pointer[answer]
}

var errRefused = errors.New("the server refused the request")

func (a *authorized) RoundTrip(request *http.Request) (*http.Response, error) {
	// The SDK would try the other era, and so spend a second wrong guess.
	if last := a.refusal.Load(); last != nil && last.status != http.StatusForbidden {
		return nil, errRefused
	}
	request = request.Clone(request.Context())
	// Postern then fails tools/list while an app is down. Other servers ignore it.
	request.Header.Set("Postern-Check-Apps", "true")
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	response, err := a.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
		refusal, _ := readAnswer(response) // the status says enough
		a.refusal.Store(refusal)
		response.Body = http.NoBody
	default:
		a.refusal.Store(nil)
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	}
	return response, nil
}

func (e *exam) open(ctx context.Context, revision string) (*mcp.ClientSession, *authorized, error) {
	sent := &authorized{next: e.transport, token: e.token}
	client := withoutRedirects(sent)
	client.Timeout = e.Timeout // also for closing, which takes no context
	session, err := mcp.NewClient(&mcp.Implementation{Name: "postern-doctor", Version: e.Version}, nil).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: e.endpoint.String(), HTTPClient: client, DisableStandaloneSSE: true, MaxRetries: -1},
		&mcp.ClientSessionOptions{ProtocolVersion: revision})
	return session, sent, err
}

func (e *exam) checkHandshake(ctx context.Context) {
	var err error
	if e.session, e.sent, err = e.open(ctx, revision2026); err != nil {
		e.failRequest(handshakeFailed, "The handshake", err)
		return
	}
	result := e.session.InitializeResult()
	revisions := result.ProtocolVersion
	if revisions >= revision2026 {
		if older, _, err := e.open(ctx, revisionCodex); err != nil {
			e.warn(only2026, "The server speaks %s, and a handshake for %s failed: %v.", revisions, revisionCodex, err)
		} else {
			revisions += " and " + older.InitializeResult().ProtocolVersion
			older.Close()
		}
	}
	server := cmp.Or(result.ServerInfo, &mcp.Implementation{Name: "the server"})
	e.note("%s %s speaks %s", server.Name, server.Version, revisions)
}

func (e *exam) failRequest(otherwise *problem, what string, err error) {
	refusal := e.sent.refusal.Load()
	if refusal == nil {
		e.fail(otherwise, "%s failed: %v.", what, err)
		return
	}
	challenge, p := bearerChallenge(refusal), callerRefused
	switch {
	case challenge["error"] == "insufficient_scope":
		e.fail(scopeMissing, "%s needs the scope %q, which the token lacks.", what, challenge["scope"])
		return
	case refusal.status == http.StatusUnauthorized:
		p = tokenRefused
	case refusal.status == http.StatusTooManyRequests:
		p = throttled
	}
	if description := challenge["error_description"]; description != "" {
		refusal = &answer{status: refusal.status, body: []byte(description)}
	}
	e.fail(p, "%s got %v.", what, refusal)
}

var portableName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

func (e *exam) checkTools(ctx context.Context) {
	if offered := e.session.InitializeResult().Capabilities; offered == nil || offered.Tools == nil {
		e.warn(noTools, "The server does not offer tools.")
		return
	}
	total, cursors := 0, map[string]bool{}
	var odd []string
	for cursor := ""; !cursors[cursor] && len(cursors) < maxPages; {
		cursors[cursor] = true
		page, err := e.session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			e.failRequest(listFailed, "tools/list", err)
			return
		}
		for _, tool := range page.Tools {
			if total++; tool != nil && !portableName.MatchString(tool.Name) && len(odd) < 5 {
				odd = append(odd, tool.Name)
			}
		}
		if cursor = page.NextCursor; cursor == "" {
			e.note("%s", count(total, "tool"))
			if total == 0 {
				e.warn(noTools, "The list of tools is empty for this caller.")
			}
			if odd != nil {
				e.warn(toolName, "Some tools have names such as %q.", odd)
			}
			return
		}
	}
	e.fail(listEndless, "tools/list repeats a cursor, or has more than %d pages.", maxPages)
}
