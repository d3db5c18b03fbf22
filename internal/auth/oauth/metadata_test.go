package oauth

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/auth"
)

func TestTheChallengeLeadsToTheEndpointsOwnMetadata(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	for typed, endpoint := range map[string]string{"/mcp": "/mcp", "/mcp/": "/mcp", "/mcp?x=1": "/mcp", "/mcp/docs": "/mcp/docs"} {
		for _, method := range []string{http.MethodPost, http.MethodGet} {
			challenge := s.do(method, typed, "").want(401, invalidRequest).header.Get("WWW-Authenticate")
			found := regexp.MustCompile(`^Bearer resource_metadata="` + origin + `([^"]+)", scope="mcp:read mcp:write"$`).FindStringSubmatch(challenge)
			if found == nil || found[1] != auth.ResourceMetadataPath+endpoint {
				t.Fatalf("%s %s: %s", method, typed, challenge)
			}
			s.get(found[1] + "?x=1").ok(`"resource":"` + origin + endpoint + `"`)
		}
	}
}

func TestOtherWellKnownSpellingsAreMetadataOrNotFound(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	s.get(auth.ResourceMetadataPath).ok(`"resource":"` + origin + `"`)
	s.get(auth.ResourceMetadataPath + "/mcp/").ok(`"resource":"` + origin + `/mcp"`)
	s.get(serverMetadataPath + "/").ok(`"issuer"`)
	for _, path := range []string{
		serverMetadataPath + "/mcp", "/.well-known/openid-configuration", "/.well-known/openid-configuration/mcp",
		auth.ResourceMetadataPath + "/mcp/nothing", auth.ResourceMetadataPath + "x", "/oauth", "/register",
	} {
		s.get(path).want(404, "")
	}
}

func TestEveryURLComesFromThePublicURL(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	for _, path := range []string{serverMetadataPath, auth.ResourceMetadataPath + "/mcp"} {
		body := s.do(http.MethodGet, path, "", "Host", "127.0.0.1:8780", "X-Forwarded-Host", "other.example", "X-Forwarded-Proto", "http").ok().body
		if all := strings.Count(body, "://"); all < 2 || all != strings.Count(body, `"`+origin) || strings.Contains(body, "null") {
			t.Errorf("%s: %s", path, body)
		}
	}
}

func TestTheIssuerIsSpeltTheSameEverywhere(t *testing.T) {
	t.Parallel()
	a := newSite(t, passwordSet).newApp()
	a.get(serverMetadataPath).ok(`"issuer":"`+origin+`"`, `"authorization_response_iss_parameter_supported":true`,
		`"code_challenge_methods_supported":["S256"]`, `"client_id_metadata_document_supported":true`, `"none"`)
	a.get(auth.ResourceMetadataPath+"/mcp").ok(`"authorization_servers":["`+origin+`"]`, `"scopes_supported":["mcp:read","mcp:write"]`)
	allowed := a.returned(a.open().Allow(password))
	denied := a.returned(a.open().Submit("password", password).Submit("decision", "deny"))
	mistaken := a.returned(a.open("code_challenge", ""))
	for _, query := range []map[string][]string{allowed, denied, mistaken} {
		if len(query["iss"]) != 1 || query["iss"][0] != origin || query["state"][0] != "xyz" {
			t.Errorf("the callback got %v", query)
		}
	}
}

func TestClientsAreLedToWhoeverCanSignPeopleIn(t *testing.T) {
	t.Parallel()
	const outside = `issuers: [{url: "https://id.example", audience: api`
	s := newSite(t, outside+`}]`)
	metadata := func() answer { s.guard.Recheck(); return s.get(auth.ResourceMetadataPath + "/mcp") }
	metadata().ok(`"authorization_servers":["https://id.example"]`, `"mcp:write"`)
	s.create(NewClient{Name: "agent"})
	metadata().ok(`"authorization_servers":["https://id.example","` + origin + `"]`)
	s.reload(outside + `, scopes: ["api://x/use"], add_scopes: ["mcp:write"], clients: [c]}]`)
	metadata().ok(`"scopes_supported":["api://x/use"]`)
	s.reload(outside + `, add_scopes: ["mcp:write"], clients: [c]}]`)
	if body := metadata().ok().body; strings.Contains(body, "scopes") {
		t.Errorf("a provider that knows no scope of ours would refuse: %s", body)
	}
	s.reload(passwordSet + ", " + outside + `}]`)
	metadata().ok(`"authorization_servers":["` + origin + `","https://id.example"]`)
}

func TestNothingIsServedWhileOffOrWithoutCredentials(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	want := func(status int) {
		t.Helper()
		s.guard.Recheck()
		for _, path := range []string{serverMetadataPath, auth.ResourceMetadataPath, jwksPath} {
			s.get(path).want(status, "")
		}
	}
	want(404)
	s.register(`{}`).want(404, "")
	s.reload(passwordSet)
	want(200)
	get(0, s.store.SetOff(t.Context(), true))
	want(404)
	s.call("/mcp", password).want(404, "")
}
