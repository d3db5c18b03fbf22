package credentials

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/postern-mcp/postern/internal/fetch"
)

const (
	// A token is renewed this long before it expires, or halfway if it lasts less than twice that.
	renewEarly    = 30 * time.Second
	maxTokenBytes = 32 << 10
)

// issuer is the authorization server that gives out callers' tokens for one app.
type issuer struct {
	name      string // the upstream's
	app       *url.URL
	speaksMCP bool
	keys      *IssuerKeys  // nil for pasted tokens, which have only knock
	oauth     *CallerOAuth // nil unless people sign in
	vault     *Vault
	fetch     *fetch.Client
	found     atomic.Pointer[discovery]
}

// newIssuer takes the app's fixed credentials, since a gateway before the app may stand before its metadata too.
func newIssuer(o Options, fixed Presenter) *issuer {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: o.Roots}, DisableKeepAlives: true}
	if o.Socket != "" {
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == fixed.origin.Host+":80" {
				network, address = "unix", o.Socket
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}
	return &issuer{
		name: o.Name, app: fixed.origin, speaksMCP: o.SpeaksMCP, keys: o.Keys.PerCaller.Issuer(), oauth: o.Keys.PerCaller.OAuth,
		vault: o.Vault, fetch: fetch.New(fixed.Transport(transport)),
	}
}

// check says what would keep people from signing in. It registers nothing.
func (i *issuer) check(ctx context.Context) error {
	found, err := i.discover(ctx)
	if err == nil && i.keys.ClientID == "" && found.RegistrationEndpoint == "" && !i.canDescribe(found) {
		return i.byHand(noRegistration)
	}
	return err
}

// grantRefused is an issuer's no to a code or a token. Asking again would not help.
type grantRefused struct{ code string }

func (r *grantRefused) Error() string {
	return "its issuer refused the sign-in (" + r.code + "). Try again; if that fails too, an administrator can check the client and resource under per_caller"
}

func (i *issuer) secretOf(c client) string {
	if c.ID == i.keys.ClientID {
		return i.keys.ClientSecret
	}
	return c.Secret
}

// redeem makes a token request of any kind. Its code or token may be spent, so it is repeated only if the
// issuer has not accepted the client: nothing says where a configured one has to put its secret.
func (i *issuer) redeem(ctx context.Context, c client, form url.Values) (grant, error) {
	if c.Resource != "" {
		form.Set("resource", c.Resource)
	}
	token, err := i.request(ctx, c, form)
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode == "invalid_client" && c.Secret == "" && i.secretOf(c) != "" {
		c.Basic = !c.Basic
		token, err = i.request(ctx, c, form)
	}
	if err != nil {
		return grant{}, i.explain(ctx, c, err)
	}
	if len(token.AccessToken) > maxTokenBytes || len(token.RefreshToken) > maxTokenBytes {
		return grant{}, fmt.Errorf("its issuer gave a token of over %d KiB", maxTokenBytes>>10)
	}
	g := grant{Access: token.AccessToken, Refresh: token.RefreshToken, Expires: token.Expiry, Client: c}
	if !g.Expires.IsZero() {
		g.RenewAt = g.Expires.Add(-min(renewEarly, time.Until(g.Expires)/2))
	}
	return g, nil
}

// request uses the one request of x/oauth2 that takes every parameter, grant_type included.
func (i *issuer) request(ctx context.Context, c client, form url.Values) (*oauth2.Token, error) {
	request := clientcredentials.Config{ClientID: c.ID, ClientSecret: i.secretOf(c), TokenURL: c.TokenURL, EndpointParams: form, AuthStyle: oauth2.AuthStyleInParams}
	if c.Basic && request.ClientSecret != "" {
		request.AuthStyle = oauth2.AuthStyleInHeader
	}
	patient := *i.fetch.HTTP()
	patient.Timeout = tokenTimeout
	return request.Token(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &patient))
}

// explain takes any refusal for one of the grant unless it says otherwise, since issuers do not all
// write invalid_grant. It leaves out the issuer's body and URL, which may repeat a secret.
func (i *issuer) explain(ctx context.Context, c client, err error) error {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if _, down := errors.AsType[*url.Error](err); down {
		return fmt.Errorf("its issuer cannot be reached (%w). The caller's connection is kept, so try again later", withoutURL(err))
	} else if !ok {
		return errors.New("its issuer's answer has no token. Check token_url under per_caller")
	}
	status, code := refused.Response.StatusCode, fmt.Sprintf("%.60s", refused.ErrorCode)
	switch wrongClient := slices.Contains([]string{"invalid_client", "incorrect_client_credentials"}, code); {
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, code == "temporarily_unavailable", code == "server_error",
		code == "" && status != http.StatusBadRequest && status != http.StatusUnauthorized:
		return fmt.Errorf("its issuer answered HTTP %d %s. The caller's connection is kept, so try again later", status, code)
	case wrongClient && c.ID == i.keys.ClientID:
		return fmt.Errorf("its issuer does not accept Postern's client (%s). An administrator can check client_id and client_secret under per_caller", code)
	case wrongClient:
		i.forget(ctx, c.ID)
	}
	return &grantRefused{cmp.Or(code, fmt.Sprint("HTTP ", status))}
}

func (i *issuer) refresh(ctx context.Context, old grant) (grant, error) {
	g, err := i.redeem(ctx, old.Client, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {old.Refresh}})
	g.Refresh, g.Scopes = cmp.Or(g.Refresh, old.Refresh), old.Scopes
	return g, err
}

// revoke follows RFC 7009, where the issuer has that.
func (i *issuer) revoke(ctx context.Context, g grant) error {
	if g.Client.RevokeURL == "" {
		return nil
	}
	form, secret := url.Values{"token": {cmp.Or(g.Refresh, g.Access)}, "client_id": {g.Client.ID}}, i.secretOf(g.Client)
	if secret != "" && !g.Client.Basic {
		form.Set("client_secret", secret)
	}
	request, err := http.NewRequestWithContext(context.WithoutCancel(ctx), http.MethodPost, g.Client.RevokeURL, strings.NewReader(form.Encode()))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if secret != "" && g.Client.Basic {
		request.SetBasicAuth(url.QueryEscape(g.Client.ID), url.QueryEscape(secret))
	}
	response, err := i.fetch.HTTP().Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fetch.StatusError(response.StatusCode)
	}
	return nil
}
