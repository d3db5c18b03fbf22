package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const (
	maxIssuers = 64

	resourceWellKnown = "/.well-known/oauth-protected-resource"
	oauthWellKnown    = "/.well-known/oauth-authorization-server"
	openIDWellKnown   = "/.well-known/openid-configuration"
)

type issuer = oauthex.AuthServerMeta

func (e *exam) checkDiscovery(ctx context.Context) {
	var metadata oauthex.ProtectedResourceMetadata
	if t := e.firstDocument(ctx, e.resourcePlaces(), noResourceMetadata, &metadata); t != nil {
		// A server that takes only a fixed token needs no metadata.
		optional := e.Bearer != "" && e.metadataURL == ""
		e.find(t.problem, optional, t.message)
		return
	}
	e.checkResource(metadata.Resource)
	if e.listed = metadata.AuthorizationServers; len(e.listed) == 0 {
		e.fail(noIssuer, "The resource metadata names no authorization server.")
	}
	for _, name := range e.listed[:min(len(e.listed), maxIssuers)] {
		if found, t := e.discoverIssuer(ctx, name); t != nil {
			e.fail(t.problem, "%s", t.message)
		} else {
			e.issuers = append(e.issuers, found)
		}
	}
	if e.step.Status == Pass {
		e.note("resource %s; tokens from %s", metadata.Resource, strings.Join(e.listed, ", "))
	}
}

// resourcePlaces puts a URL of another origin last: that usually comes from a
// wrong public URL, which the endpoint's own document then shows.
func (e *exam) resourcePlaces() []string {
	if e.metadataURL != "" && e.advertised == nil {
		return []string{e.metadataURL}
	}
	root := origin(e.endpoint) + resourceWellKnown
	urls := slices.Compact([]string{root + barePath(e.endpoint), root})
	if e.metadataURL != "" {
		urls = append(urls, e.metadataURL)
	}
	return urls
}

// checkResource takes what clients take: the endpoint's URL or a parent of it.
func (e *exam) checkResource(resource string) {
	e.resource = origin(e.endpoint) + barePath(e.endpoint)
	u, ok := parseURL(resource)
	if ok {
		path, typed := u.EscapedPath(), e.endpoint.EscapedPath()
		ok = path == "/" || len(path) <= len(typed) && strings.HasPrefix(typed+"/", barePath(u)+"/")
	}
	switch {
	case !ok:
		e.fail(resourceMismatch, "The metadata is for the resource %q, and the endpoint is %s.", resource, e.address())
	case origin(u) != origin(e.endpoint):
		e.advertised = u
	default:
		e.advertised, e.resource = nil, resource
	}
}

// discoverIssuer looks where the MCP specification says, in its order.
func (e *exam) discoverIssuer(ctx context.Context, name string) (*issuer, *trouble) {
	if t := e.usable(name); t != nil {
		return nil, t
	}
	u, _ := parseURL(name)
	root, path := origin(u), barePath(u)
	urls := slices.Compact([]string{root + oauthWellKnown + path, root + openIDWellKnown + path, root + path + openIDWellKnown})
	found := &issuer{}
	if t := e.firstDocument(ctx, urls, noIssuerMetadata, found); t != nil {
		return nil, t
	}
	if found.Issuer != name {
		return nil, issuerMismatch.with("The issuer %q calls itself %q in its metadata.", name, found.Issuer)
	}
	if found.TokenEndpoint == "" {
		return nil, noIssuerMetadata.with("The metadata of %s has no token_endpoint.", name)
	}
	for _, address := range []string{found.TokenEndpoint, found.AuthorizationEndpoint, found.RegistrationEndpoint, found.JWKSURI} {
		if t := e.usable(address); address != "" && t != nil {
			return nil, t
		}
	}
	return found, nil
}
