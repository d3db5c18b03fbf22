package doctor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

func (e *exam) getToken(ctx context.Context) {
	if e.Bearer != "" {
		e.token = e.Bearer
		e.note("using the one given")
		return
	}
	from, t := e.chooseIssuer(ctx)
	if t != nil {
		e.fail(t.problem, "%s", t.message)
		return
	}
	request := clientcredentials.Config{
		ClientID: e.ClientID, ClientSecret: e.ClientSecret, Scopes: e.Scopes, TokenURL: from.TokenEndpoint,
		EndpointParams: url.Values{"resource": {e.resource}},
		// One try only, since a second would count as another wrong guess.
		AuthStyle: oauth2.AuthStyleInHeader,
	}
	if methods := from.TokenEndpointAuthMethodsSupported; e.SecretInBody || len(methods) > 0 && !slices.Contains(methods, "client_secret_basic") {
		request.AuthStyle = oauth2.AuthStyleInParams
	}
	if e.Audience != "" {
		request.EndpointParams = url.Values{"audience": {e.Audience}} // Entra refuses a resource that is not its API's name
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, withoutRedirects(e.transport)))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		said := cmp.Or(strings.Trim(refusal.ErrorCode+": "+refusal.ErrorDescription, ": ."), "no OAuth error")
		e.fail(refusalProblem(refusal), "%s refused the client %s with %d, %s.", from.Issuer, e.ClientID, refusal.Response.StatusCode, said)
	} else if err != nil {
		e.fail(tokenFailed, "%s gave no token: %v.", from.TokenEndpoint, withoutURL(err))
	} else {
		e.token = token.AccessToken
		e.note("client_credentials, from %s", from.Issuer)
	}
}

// chooseIssuer never tries several, which would show one's secret to the others.
func (e *exam) chooseIssuer(ctx context.Context) (*issuer, *trouble) {
	if e.Issuer != "" {
		for _, known := range e.issuers {
			if strings.TrimSuffix(known.Issuer, "/") == strings.TrimSuffix(e.Issuer, "/") {
				return known, nil
			}
		}
		return e.discoverIssuer(ctx, e.Issuer)
	}
	var able []*issuer
	for _, known := range e.issuers {
		// Entra has the grant and lists none.
		if grants := known.GrantTypesSupported; len(grants) == 0 || slices.Contains(grants, "client_credentials") {
			if u, _ := parseURL(known.Issuer); origin(u) == origin(e.endpoint) {
				return known, nil
			}
			able = append(able, known)
		}
	}
	switch {
	case len(able) > 1 || len(e.issuers) < len(e.listed):
		return nil, issuerAmbiguous.with("The client could belong to more than one of %s.", strings.Join(e.listed, ", "))
	case len(able) == 0:
		return nil, grantNotOffered.with("None of %s offers the client_credentials grant.", strings.Join(e.listed, ", "))
	}
	return able[0], nil
}

func refusalProblem(refusal *oauth2.RetrieveError) *problem {
	switch code, status := refusal.ErrorCode, refusal.Response.StatusCode; {
	case status == http.StatusTooManyRequests:
		return throttled
	case code == "invalid_client", status == http.StatusUnauthorized:
		return wrongSecret
	case code == "invalid_scope":
		return scopeRefused
	case code == "invalid_target", code == "invalid_resource":
		return resourceRefused
	case code == "unauthorized_client", code == "unsupported_grant_type", code == "access_denied":
		return grantRefused
	}
	return tokenFailed
}
