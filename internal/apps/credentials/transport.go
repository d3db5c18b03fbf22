package credentials

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/upstream"
)

// source gives a credential that changes.
type source interface {
	get(*http.Request) (credential, error)
}

// credential is what a source adds to one request.
type credential struct {
	header  http.Header
	query   url.Values
	secrets []string
	// answered, if set, says whether to send the request once more, or why it has failed.
	answered func(response *http.Response, again bool) (retry bool, err error)
}

// bearer does not go by token_type, where Slack writes "user".
func bearer(token string) credential {
	return credential{header: http.Header{"Authorization": {"Bearer " + token}}, secrets: []string{token}}
}

// Transport adds the credentials to each request for the app's origin, in place of anything of their names.
// A request says whom it is for by [upstream.WithCall], and its response has [upstream.SecretsOf].
// It is repeated only after a 401, with a new token. An error of Transport's own is an [upstream.ErrNotSent].
func (p *Presenter) Transport(next http.RoundTripper) http.RoundTripper { return transport{p, next} }

type transport struct {
	*Presenter
	next http.RoundTripper
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != t.origin.Scheme || !strings.EqualFold(r.URL.Host, t.origin.Host) {
		return t.next.RoundTrip(r)
	}
	return t.send(r, false)
}

func (t transport) send(r *http.Request, again bool) (*http.Response, error) {
	c, err := t.credentialFor(r)
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, notSent{err}
	}
	response, err := t.next.RoundTrip(t.present(r, c))
	if err != nil {
		return nil, err
	}
	if c.answered != nil {
		retry, err := c.answered(response, again)
		if err != nil {
			response.Body.Close()
			return nil, notSent{err}
		}
		if repeat, ok := rewound(r); retry && ok {
			response.Body.Close()
			return t.send(repeat, true)
		}
	}
	if response.Request = r; len(c.secrets) > 0 {
		response.Request = r.WithContext(upstream.WithSecrets(r.Context(), c.secrets))
	}
	return response, nil
}

func (t transport) credentialFor(r *http.Request) (c credential, err error) {
	if t.source != nil {
		if c, err = t.source.get(r); err != nil {
			return c, err
		}
	}
	if t.caller != nil {
		signed, err := signCaller(t.name, t.caller.Secret, cmp.Or(upstream.CallOf(r.Context()), &upstream.Call{Caller: upstream.Postern}))
		if err != nil {
			return c, err
		}
		if c.header == nil {
			c.header = http.Header{}
		}
		c.header.Set(t.caller.Name, signed)
		c.secrets = append(c.secrets, signed)
	}
	return c, nil
}

// present leaves the request as it is, since a client quotes its URL in errors and in Referer.
func (t transport) present(r *http.Request, c credential) *http.Request {
	if len(t.header)+len(t.query)+len(c.header)+len(c.query) == 0 {
		return r
	}
	out := r.Clone(r.Context())
	for _, header := range [...]http.Header{t.header, c.header} {
		maps.Copy(out.Header, header)
		if own := header.Get("Cookie"); own != "" {
			out.Header.Set("Cookie", withCookies(own, r.Cookies()))
		}
	}
	out.Host = cmp.Or(t.header.Get("Host"), out.Host)
	out.URL.RawQuery = withQuery(withQuery(out.URL.RawQuery, t.query), c.query)
	return out
}

// withCookies adds those of the others whose names are free.
func withCookies(own string, others []*http.Cookie) string {
	taken := (&http.Request{Header: http.Header{"Cookie": {own}}}).Cookies()
	for _, cookie := range others {
		if !slices.ContainsFunc(taken, func(c *http.Cookie) bool { return c.Name == cookie.Name }) {
			own += "; " + cookie.String()
		}
	}
	return own
}

// withQuery keeps the other pairs as they were written.
func withQuery(raw string, values url.Values) string {
	if len(values) == 0 {
		return raw
	}
	pairs := slices.DeleteFunc(strings.Split(raw, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return pair == "" || values.Has(name)
	})
	return strings.Join(append(pairs, values.Encode()), "&")
}

// rewound returns the request with its body at the start, if that can be had.
func rewound(r *http.Request) (*http.Request, bool) {
	if r.GetBody == nil {
		return r, r.Body == nil || r.Body == http.NoBody
	}
	body, err := r.GetBody()
	repeat := *r
	repeat.Body = body
	return &repeat, err == nil
}

// notSent marks an error as [upstream.ErrNotSent] without changing its text.
type notSent struct{ error }

func (n notSent) Unwrap() error      { return n.error }
func (notSent) Is(target error) bool { return target == upstream.ErrNotSent }
