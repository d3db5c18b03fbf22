package oauth

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/postern-mcp/postern/internal/auth"
)

func (x *exchange) readBody() ([]byte, error) {
	body, err := io.ReadAll(x.r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refusal(http.StatusRequestEntityTooLarge, invalidRequest, "too-large", "The request is larger than %d KiB.", maxBodyBytes>>10)
	}
	if err != nil {
		return nil, badRequest(invalidRequest, "cut-short", "The request ended before its body did.")
	}
	return body, nil
}

// readForm reads the body alone: a secret in the URL would end up in logs.
func (x *exchange) readForm() (url.Values, error) {
	const formType = "application/x-www-form-urlencoded"
	if sent, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")); sent != formType {
		return nil, badRequest(invalidRequest, "not-a-form", "Send the parameters in the body, as %s.", formType)
	}
	body, err := x.readBody()
	if err != nil {
		return nil, err
	}
	return parseParams(string(body))
}

// parseParams refuses a parameter with two values, of which two readers could each take another.
func parseParams(text string) (url.Values, error) {
	params, err := url.ParseQuery(text)
	if err != nil || len(text) > maxBodyBytes {
		return nil, badRequest(invalidRequest, "bad-encoding", "The parameters are not URL-encoded, or take more than %d KiB.", maxBodyBytes>>10)
	}
	for name, values := range params {
		if len(slices.Compact(values)) > 1 {
			return nil, badRequest(invalidRequest, "repeated-parameter", "The parameter %.40q is given twice. Send it once.", name)
		}
		if !utf8.ValidString(values[0]) || strings.ContainsRune(values[0], 0) {
			return nil, badRequest(invalidRequest, "bad-encoding", "The parameter %.40q is not text in UTF-8.", name)
		}
	}
	return params, nil
}

func (x *exchange) writeJSON(status int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Cache-Control", "no-store")
	x.w.Header().Set("Pragma", "no-cache")
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // a client that has left needs no answer
	return nil
}

// resourcePath turns a resource indicator into /mcp or /mcp/NAME. None, and
// the bare origin, mean /mcp.
func (s *settings) resourcePath(resource string) (string, *auth.Refusal) {
	if resource == "" {
		return "/mcp", nil
	}
	if u, err := url.Parse(resource); err == nil && u.User == nil && u.Fragment == "" {
		host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
		switch path := strings.TrimRight(u.Path, "/"); {
		case u.Scheme+"://"+host != s.publicURL:
		case path == "":
			return "/mcp", nil
		case s.isEndpoint(path):
			return path, nil
		}
	}
	return "", badRequest(invalidTarget, "unknown-resource",
		"The resource %.200q is not served here. Use %s/mcp, or /mcp/NAME for one upstream. If clients reach Postern at another address, mend public_url.", resource, s.publicURL)
}

func (s *settings) isEndpoint(path string) bool {
	name, named := strings.CutPrefix(path, "/mcp/")
	return path == "/mcp" || named && slices.Contains(s.upstreams, name)
}

// grantable is what can be granted of the scopes asked for, given the most
// that may be. Scopes that Postern does not know are passed over.
func grantable(asked string, most []string) []string {
	scopes := strings.Fields(asked)
	onlyRead := slices.Contains(scopes, auth.ScopeRead) && !slices.Contains(scopes, auth.ScopeWrite)
	if onlyRead || !slices.Contains(most, auth.ScopeWrite) {
		return []string{auth.ScopeRead}
	}
	return auth.AllScopes
}
