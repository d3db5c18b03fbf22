package oauth

import (
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/internal/store"
)

// resourceMetadata answers as RFC 9728 asks.
func (x *exchange) resourceMetadata() error {
	path := strings.TrimRight(strings.TrimPrefix(x.r.URL.Path, auth.ResourceMetadataPath), "/")
	if path != "" && !x.isEndpoint(path) {
		http.NotFound(x.w, x.r)
		return nil
	}
	var servers []string
	for _, issuer := range x.issuers {
		if issuer.Audience != "" {
			servers = append(servers, issuer.URL)
		}
	}
	if x.leadingIssuer(x.access) == nil {
		servers = slices.Insert(servers, 0, x.publicURL)
	} else if x.access.HasClients {
		servers = append(servers, x.publicURL)
	}
	return x.writeJSON(http.StatusOK, oauthex.ProtectedResourceMetadata{
		Resource: x.publicURL + path, AuthorizationServers: servers,
		ScopesSupported: x.scopes(x.access), BearerMethodsSupported: []string{"header"},
	})
}

// leadingIssuer is the outside issuer to list first, which is the one that
// clients take. It is nil while people can sign in here.
func (s *settings) leadingIssuer(access store.Access) *idp.Issuer {
	if access.Password.Hash != "" || len(s.issuers) == 0 || len(s.logins()) > 0 {
		return nil
	}
	return s.issuers[0]
}

// scopes is what clients should ask the first authorization server for.
func (s *settings) scopes(access store.Access) []string {
	if issuer := s.leadingIssuer(access); issuer != nil && len(issuer.Scopes)+len(issuer.AddScopes) > 0 {
		return issuer.Scopes
	}
	return auth.AllScopes
}

// serverMetadata answers as RFC 8414 asks.
func (x *exchange) serverMetadata() error {
	return x.writeJSON(http.StatusOK, oauthex.AuthServerMeta{
		Issuer:                x.publicURL,
		AuthorizationEndpoint: x.publicURL + authorizePath,
		TokenEndpoint:         x.publicURL + tokenPath,
		RegistrationEndpoint:  x.publicURL + registerPath,
		RevocationEndpoint:    x.publicURL + revokePath,
		JWKSURI:               x.publicURL + jwksPath,

		ScopesSupported:               []string{auth.ScopeRead, auth.ScopeWrite, "offline_access"},
		ResponseTypesSupported:        []string{"code"},
		ResponseModesSupported:        []string{"query"},
		GrantTypesSupported:           []string{grantCode, grantRefresh, grantCredentials},
		CodeChallengeMethodsSupported: []string{"S256"},

		TokenEndpointAuthMethodsSupported:               authMethods,
		TokenEndpointAuthSigningAlgValuesSupported:      fetch.AlgorithmNames(),
		RevocationEndpointAuthMethodsSupported:          authMethods,
		RevocationEndpointAuthSigningAlgValuesSupported: fetch.AlgorithmNames(),

		ClientIDMetadataDocumentSupported:          x.fetches,
		AuthorizationResponseIssParameterSupported: true,
	})
}
