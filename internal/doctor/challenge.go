package doctor

import (
	"bytes"
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const probe = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":` +
	`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"postern-doctor","version":"1"}}}`

// checkChallenge knocks without a token, as every client does first.
func (e *exam) checkChallenge(ctx context.Context) {
	a, err := e.send(ctx, http.MethodPost, e.endpoint.String(), probe,
		http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}})
	switch {
	case err != nil:
		e.fail(noAnswer, "%s took the connection and gave no answer: %v.", e.address(), err)
	case a.header.Get("Cf-Mitigated") != "", a.status == http.StatusForbidden && a.mediaType == "text/html":
		e.fail(botChallenge, "A request without a token got %v and a web page, from something in front of the server.", a)
	case a.status == http.StatusUnauthorized:
		e.isMCP = true
		e.readChallenge(a)
		e.checkGet(ctx)
	case speaksMCP(a):
		e.isMCP, e.isOpen = true, true
		e.note("none")
		e.warn(noSignIn, "The server speaks MCP to anyone, without a token.")
		if session := a.header.Get("Mcp-Session-Id"); session != "" {
			// The session would otherwise linger. A server need not allow this.
			_, _ = e.send(ctx, http.MethodDelete, e.endpoint.String(), "", http.Header{"Mcp-Session-Id": {session}})
		}
	case a.status/100 == 3:
		e.fail(redirected, "%s redirects to %s.", e.address(), a.header.Get("Location"))
	default:
		e.fail(statusProblem(a.status), "A request without a token should get 401, and got %v.", a)
	}
}

// speaksMCP counts a 400 too, which is how a server of 2026-07-28 alone answers initialize.
func speaksMCP(a *answer) bool {
	return a.status == http.StatusOK && a.mediaType == "text/event-stream" ||
		(a.status == http.StatusOK || a.status == http.StatusBadRequest) && bytes.Contains(a.body, []byte(`"jsonrpc"`)) && a.mediaType == "application/json"
}

func statusProblem(status int) *problem {
	switch {
	case status == http.StatusNotFound:
		return notFound
	case status == http.StatusForbidden, status == http.StatusMisdirectedRequest:
		return forbidden
	case status == http.StatusTooManyRequests:
		return throttled
	case status >= 500:
		return serverError
	}
	return notMCP
}

// bearerChallenge returns the parameters of an answer's Bearer challenge, if it has one.
func bearerChallenge(a *answer) map[string]string {
	challenges, _ := oauthex.ParseWWWAuthenticate(a.header.Values("WWW-Authenticate")) // clients take a bad one for none
	for _, challenge := range challenges {
		if challenge.Scheme == "bearer" {
			return challenge.Params
		}
	}
	return nil
}

func (e *exam) readChallenge(a *answer) {
	named := bearerChallenge(a)["resource_metadata"]
	u, absolute := parseURL(named)
	switch {
	case named == "":
		e.note("401")
		e.warn(challengeBare, "The 401 names no resource_metadata; its WWW-Authenticate is %q.", a.header.Get("WWW-Authenticate"))
	case !absolute:
		e.fail(challengeRelative, "The 401's resource_metadata is %q.", named)
	default:
		e.note("401, with metadata at %s", named)
		e.metadataURL = named
		if origin(u) != origin(e.endpoint) {
			e.advertised = u
		}
	}
}

// checkGet repeats the first request of Codex and mcp-remote.
func (e *exam) checkGet(ctx context.Context) {
	a, err := e.send(ctx, http.MethodGet, e.endpoint.String(), "", http.Header{"Accept": {"*/*"}})
	if err == nil && a.status == http.StatusMethodNotAllowed {
		e.warn(getNotChallenged, "A GET without a token got 405, and not 401.")
	}
}
