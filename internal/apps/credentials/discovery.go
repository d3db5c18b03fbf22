package credentials

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
)

const (
	discoveryLasts   = 5 * time.Minute
	maxMetadataBytes = 256 << 10
)

// discovery is what an app and its issuer say of signing in, with the configuration laid over it.
// oauthex's own fetches are not used, since they refuse the private addresses at which a company's apps are.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization
type discovery struct {
	oauthex.AuthServerMeta
	resource string // empty to send none
	scopes   []string
	made     time.Time
}

func (i *issuer) discover(ctx context.Context) (*discovery, error) {
	if last := i.found.Load(); last != nil && time.Since(last.made) < discoveryLasts {
		return last, nil
	}
	found := &discovery{resource: i.keys.Resource, scopes: i.keys.Scopes, made: time.Now()}
	found.Issuer, found.TokenEndpoint = i.keys.Issuer, i.keys.TokenURL
	if i.oauth != nil {
		found.AuthorizationEndpoint = i.oauth.AuthorizeURL
		if err := i.askApp(ctx, found); err != nil && found.Issuer == "" && found.TokenEndpoint == "" {
			return nil, err
		}
		found.resource = cmp.Or(found.resource, canonical(i.app.String()))
	}
	if strings.EqualFold(found.resource, "off") {
		found.resource = ""
	}
	if found.TokenEndpoint == "" {
		if err := i.askIssuer(ctx, found); err != nil {
			return nil, err
		}
	}
	i.found.Store(found)
	return found, nil
}

// askApp fills in what is not configured, from the app's challenge and its resource metadata (RFC 9728).
func (i *issuer) askApp(ctx context.Context, found *discovery) error {
	challenge, err := i.knock(ctx)
	if err != nil {
		return err
	}
	const wellKnown = "/.well-known/oauth-protected-resource"
	origin := i.app.Scheme + "://" + i.app.Host
	places := []string{origin + wellKnown + strings.TrimRight(i.app.EscapedPath(), "/"), origin + wellKnown}
	if named := challenge["resource_metadata"]; i.mayFetch(named) {
		places = slices.Insert(places, 0, named)
	}
	var metadata oauthex.ProtectedResourceMetadata
	for _, place := range slices.Compact(places) {
		var candidate oauthex.ProtectedResourceMetadata
		if i.getJSON(ctx, place, &candidate) == nil && len(candidate.AuthorizationServers) > 0 {
			metadata = candidate
			break
		}
	}
	// An app that named another's resource would be given tokens that are good there.
	if metadata.Resource != "" && found.resource == "" {
		if !strings.HasPrefix(canonical(i.app.String())+"/", strings.TrimRight(canonical(metadata.Resource), "/")+"/") {
			return fmt.Errorf("its metadata is of the resource %.200q, which its url is not part of. If that is its public address, set it as resource under per_caller", metadata.Resource)
		}
		found.resource = metadata.Resource
	}
	if len(found.scopes) == 0 {
		if found.scopes = strings.Fields(challenge["scope"]); len(found.scopes) == 0 {
			found.scopes = metadata.ScopesSupported
		}
	}
	if found.Issuer == "" && found.TokenEndpoint == "" {
		// An app without metadata is its own issuer, as Gitea is, and as the revision 2025-03-26 had it.
		found.Issuer = append(metadata.AuthorizationServers, origin)[0]
	}
	return nil
}

// knock asks the app without a caller's credential, and returns the parameters of its challenge.
func (i *issuer) knock(ctx context.Context) (map[string]string, error) {
	method, body := http.MethodGet, ""
	if i.speaksMCP {
		method, body = http.MethodPost, `{"jsonrpc":"2.0","id":0,"method":"ping"}`
	}
	request, err := http.NewRequestWithContext(ctx, method, i.app.String(), strings.NewReader(body))
	if err != nil {
		return nil, errors.New("its url is not valid")
	}
	request.Header = http.Header{"Accept": {"application/json, text/event-stream"}, "Content-Type": {"application/json"}, "User-Agent": {"postern"}}
	response, err := i.fetch.HTTP().Do(request)
	if err != nil {
		return nil, fmt.Errorf("it cannot be reached (%w). Check that the app is running and that its url is right", withoutURL(err))
	}
	defer response.Body.Close()
	return challengeOf(response), nil
}

func challengeOf(response *http.Response) map[string]string {
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // one that cannot be read is none
	for _, challenge := range challenges {
		if challenge.Scheme == "bearer" {
			return challenge.Params
		}
	}
	return nil
}

// askIssuer tries RFC 8414, and then OpenID discovery.
func (i *issuer) askIssuer(ctx context.Context, found *discovery) error {
	const byHand = "Set issuer under per_caller, or else the endpoints and client_id"
	name := found.Issuer
	u, err := url.Parse(name)
	if err != nil || name != i.keys.Issuer && !i.mayFetch(name) {
		return fmt.Errorf("it names the issuer %.200q, which is not an https:// address of another machine. %s", name, byHand)
	}
	origin, path := u.Scheme+"://"+u.Host, strings.TrimRight(u.EscapedPath(), "/")
	var metadata oauthex.AuthServerMeta
	for _, place := range slices.Compact([]string{
		origin + "/.well-known/oauth-authorization-server" + path, origin + "/.well-known/openid-configuration" + path, origin + path + "/.well-known/openid-configuration",
	}) {
		if err = i.getJSON(ctx, place, &metadata); err == nil && metadata.TokenEndpoint != "" {
			break
		}
	}
	status, answers := errors.AsType[fetch.StatusError](err)
	switch {
	case err != nil && !answers && !errors.Is(err, errNotMetadata), status >= http.StatusInternalServerError:
		return fmt.Errorf("its issuer %.200s cannot be reached (%w). Try again later", name, err)
	case metadata.TokenEndpoint == "":
		return fmt.Errorf("there is no OAuth metadata at %.200s. %s", name, byHand)
	case !sameIssuer(metadata.Issuer, name):
		return fmt.Errorf("the metadata at %.200s is of another issuer, %.200q. %s", name, metadata.Issuer, byHand)
	case i.oauth != nil && !slices.Contains(metadata.CodeChallengeMethodsSupported, "S256"):
		return fmt.Errorf("its issuer %.200s does not say that it has PKCE with S256. If it has, set authorize_url, token_url and client_id under per_caller", name)
	case i.oauth != nil && metadata.AuthorizationEndpoint == "":
		return fmt.Errorf("its issuer %.200s signs no people in. %s", name, byHand)
	}
	for _, endpoint := range []string{metadata.AuthorizationEndpoint, metadata.TokenEndpoint, metadata.RegistrationEndpoint, metadata.RevocationEndpoint} {
		if endpoint != "" && !i.mayFetch(endpoint) {
			return fmt.Errorf("its issuer names the endpoint %.200q, which is not an https:// address of another machine. %s", endpoint, byHand)
		}
	}
	found.AuthServerMeta = metadata
	// That is how an OpenID provider is asked for a refresh token.
	if i.oauth != nil && len(i.keys.Scopes) == 0 && len(found.scopes) > 0 && slices.Contains(metadata.ScopesSupported, "offline_access") {
		found.scopes = append(without(found.scopes, []string{"offline_access"}), "offline_access")
	}
	return nil
}

// mayFetch judges an address that an app or its issuer names. Plain HTTP and this machine are only for a host that is configured so.
func (i *issuer) mayFetch(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.User != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		return false
	}
	configured, _ := url.Parse(i.keys.Issuer) // the configuration's check has parsed it
	switch host := u.Hostname(); {
	case config.IsLoopback(host):
		return config.IsLoopback(i.app.Hostname()) || config.IsLoopback(configured.Hostname())
	case isNearby(host) && !strings.EqualFold(host, i.app.Hostname()) && !strings.EqualFold(host, configured.Hostname()):
		return false
	}
	return u.Scheme == "https" || i.app.Scheme == "http" && strings.EqualFold(u.Host, i.app.Host)
}

// isNearby reports whether a host is this machine in any spelling, or link-local, as a cloud's metadata service is.
// Any other name that leads there fails at its certificate.
func isNearby(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return !addr.Unmap().IsGlobalUnicast()
	}
	return strings.HasSuffix("."+strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost")
}

var errNotMetadata = errors.New("the answer is not JSON of that kind")

func (i *issuer) getJSON(ctx context.Context, address string, into any) error {
	body, _, err := i.fetch.Get(ctx, address, maxMetadataBytes)
	if errors.Is(err, fetch.ErrTooLarge) || err == nil && json.Unmarshal(body, into) != nil {
		return errNotMetadata
	}
	return err
}

// sameIssuer overlooks a last slash, on which Google's own documents differ.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

func withoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}
