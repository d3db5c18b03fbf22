package setup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	maxGreeting = 64 << 10
	greeting    = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"postern-init","version":"1"}}}`
)

// addURL finds out what kind of app is at an address. It asks no other host.
func (p *Plan) addURL(ctx context.Context, address *url.URL) error {
	origin := address.Scheme + "://" + address.Host
	if err := p.await(ctx, origin); err != nil {
		return fmt.Errorf("%w; start the app, so that Postern can tell what it is", err)
	}
	if locked, isKanna := p.probeKanna(ctx, origin); isKanna {
		return p.addKanna(ctx, origin, locked)
	}
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	for {
		found, locked, err := p.addServer(ctx, address, token)
		switch {
		case found || err != nil:
			return err
		case !locked:
			return fmt.Errorf("what answers at %s is not an MCP server, Kanna or an OpenAPI document; give the MCP endpoint's URL, or the document's", origin)
		}
		problem := "asks for a credential"
		if token != "" {
			problem = "refused the token"
		}
		if token, err = p.Ask.Secret(origin + " " + problem + ". Type one that Postern may use"); err != nil {
			return err
		}
		if token == "" {
			return fmt.Errorf("%s %s; put one in the variable %s, or run this in a terminal", origin, problem, tokenVariable)
		}
	}
}

// addServer tries the address, and the usual paths below one that has none.
func (p *Plan) addServer(ctx context.Context, address *url.URL, token string) (found, locked bool, err error) {
	if found, err := p.addDocument(ctx, address, token); found {
		return true, false, err
	}
	header, endpoints, documents := bearer(token), []*url.URL{address}, []string{}
	if strings.Trim(address.Path, "/") == "" {
		endpoints, documents = []*url.URL{address.JoinPath("mcp"), address, address.JoinPath("sse")}, usualDocuments
	}
	for _, endpoint := range endpoints {
		switch p.probeMCP(ctx, endpoint.String(), header) {
		case speaksHTTP:
			return true, false, p.addEndpoint(ctx, endpoint.String(), false, header)
		case speaksSSE:
			return true, false, p.addEndpoint(ctx, endpoint.String(), true, header)
		case wantsCredential:
			locked = true
		case somethingElse:
		}
	}
	for _, path := range documents {
		if found, err := p.addDocument(ctx, address.JoinPath(path), token); found {
			return true, false, err
		}
	}
	return false, locked, nil
}

// bearer takes a token alone, or with its scheme.
func bearer(token string) http.Header {
	switch {
	case token == "":
		return http.Header{}
	case strings.Contains(token, " "):
		return http.Header{"Authorization": {token}}
	}
	return http.Header{"Authorization": {"Bearer " + token}}
}

func (p *Plan) addEndpoint(ctx context.Context, address string, sse bool, header http.Header) error {
	entry := upstream{kind: "mcp", profile: profileOfURL(address), sse: sse}
	entry.name = cmp.Or(entry.profile, "app")
	secrets, err := newSecretFinder()
	if err != nil {
		return err
	}
	entry.url = p.literal(entry.name, "URL", address, secrets.inURL(ctx, address))
	if credential := header.Get("Authorization"); credential != "" {
		entry.headers = map[string]string{"Authorization": p.keep(entry.name, "Authorization", credential)}
	}
	p.upstreams = append(p.upstreams, entry)
	return nil
}

type answer int

const (
	somethingElse answer = iota
	speaksHTTP
	speaksSSE
	wantsCredential
)

// probeMCP takes any JSON-RPC answer, since a server of another era refuses the greeting in one.
func (p *Plan) probeMCP(ctx context.Context, endpoint string, header http.Header) answer {
	header = header.Clone()
	header.Set("Accept", "application/json, text/event-stream")
	response, err := p.request(ctx, http.MethodPost, endpoint, header, greeting)
	if err != nil {
		return somethingElse
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized {
		return wantsCredential
	}
	if response.StatusCode != http.StatusNotFound && (isJSON(response) || isStream(response)) && hasLine(response.Body, `"jsonrpc"`) {
		if session := response.Header.Get("Mcp-Session-Id"); session != "" {
			header.Set("Mcp-Session-Id", session)
			if ended, err := p.request(ctx, http.MethodDelete, endpoint, header, ""); err == nil {
				ended.Body.Close()
			}
		}
		return speaksHTTP
	}
	stream, err := p.request(ctx, http.MethodGet, endpoint, header, "")
	if err != nil {
		return somethingElse
	}
	defer stream.Body.Close()
	switch {
	case stream.StatusCode == http.StatusUnauthorized:
		return wantsCredential
	case isStream(stream) && hasLine(stream.Body, "endpoint"):
		return speaksSSE
	}
	return somethingElse
}

func isStream(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
}

func isJSON(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), "application/json")
}

// hasLine stops reading once it finds the text, because a stream may not end.
func hasLine(body io.Reader, text string) bool {
	lines := bufio.NewScanner(io.LimitReader(body, maxGreeting))
	for lines.Buffer(nil, 2*maxGreeting); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return true
		}
	}
	return false
}

// probeKanna knows Kanna by the two routes that it serves without a password.
func (p *Plan) probeKanna(ctx context.Context, origin string) (locked, isKanna bool) {
	var health struct {
		OK   bool `json:"ok"`
		Port int  `json:"port"`
	}
	var auth struct {
		Enabled       *bool `json:"enabled"`
		Authenticated *bool `json:"authenticated"`
	}
	isKanna = p.getJSON(ctx, origin+"/health", &health) && health.OK && health.Port != 0 &&
		p.getJSON(ctx, origin+"/auth/status", &auth) && auth.Enabled != nil && auth.Authenticated != nil
	return isKanna && *auth.Enabled, isKanna
}

func (p *Plan) getJSON(ctx context.Context, address string, into any) bool {
	response, err := p.request(ctx, http.MethodGet, address, nil, "")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && isJSON(response) && json.UnmarshalRead(io.LimitReader(response.Body, maxGreeting), into) == nil
}

func (p *Plan) signInToKanna(ctx context.Context, origin, password string) (taken bool, err error) {
	body, err := json.Marshal(map[string]string{"password": password})
	if err != nil {
		return false, errors.New("the password for Kanna is not UTF-8 text")
	}
	response, err := p.request(ctx, http.MethodPost, origin+"/auth/login", nil, string(body))
	if err != nil {
		return false, fmt.Errorf("signing in to Kanna: %w", err)
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusUnauthorized {
		return false, fmt.Errorf("signing in to Kanna gave status %d; wait a minute, and try again", response.StatusCode)
	}
	return response.StatusCode == http.StatusOK, nil
}

// await returns once anything answers at an origin.
func (p *Plan) await(ctx context.Context, origin string) error {
	for deadline := time.Now().Add(p.Patience); ; time.Sleep(250 * time.Millisecond) {
		response, err := p.request(ctx, http.MethodHead, origin, nil, "")
		if err == nil {
			return response.Body.Close()
		}
		if !errors.Is(err, syscall.ECONNREFUSED) || !time.Now().Before(deadline) {
			return fmt.Errorf("nothing answers at %s (%w)", origin, err)
		}
	}
}

// request follows no redirect, as the server will not. Its error leaves out the URL, which may hold a key.
func (p *Plan) request(ctx context.Context, method, address string, header http.Header, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if header != nil {
		request.Header = header.Clone()
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	client := *p.HTTP
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	return response, errors.Unwrap(err)
}
