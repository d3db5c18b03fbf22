package oauth

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

// The first four are as those clients sent them. The others follow their vendors' reports.
var realRegistrations = map[string]string{
	"Claude Code": `{"client_name":"Claude Code (p)","redirect_uris":["http://localhost:21211/callback"],"grant_types":["authorization_code","refresh_token"],"response_types":["code"],"token_endpoint_auth_method":"none","application_type":"native","scope":"mcp:read mcp:write offline_access"}`,
	"Codex":       `{"client_name":"Codex","redirect_uris":["http://127.0.0.1:21210/callback"],"grant_types":["authorization_code","refresh_token"],"token_endpoint_auth_method":"none","response_types":["code"],"scope":"mcp:read mcp:write offline_access","application_type":"native"}`,
	"mcp-remote":  `{"redirect_uris":["http://localhost:21212/oauth/callback"],"token_endpoint_auth_method":"none","grant_types":["authorization_code","refresh_token"],"response_types":["code"],"client_name":"MCP CLI Proxy","client_uri":"https://github.com/modelcontextprotocol/mcp-cli","software_id":"2e6dc280-f3c3-4e01-99a7-8181dbd1d23d","software_version":"0.15.1","scope":"mcp:read mcp:write offline_access","application_type":"native"}`,
	"SDK":         `{"client_name":"sdk","redirect_uris":["http://127.0.0.1:21213/callback"],"grant_types":["authorization_code","refresh_token"],"application_type":"native","scope":"mcp:read mcp:write"}`,
	"claude.ai":   `{"client_name":"Claude","redirect_uris":["https://claude.ai/api/mcp/auth_callback"],"token_endpoint_auth_method":"client_secret_post"}`,
	"Cursor":      `{"client_name":"Cursor","redirect_uris":["cursor://anysphere.cursor-mcp/oauth/callback","https://cursor.example/callback","http://localhost:8787/callback"],"application_type":"web","token_endpoint_auth_method":"none"}`,
	"VS Code":     `{"client_name":"Visual Studio Code","redirect_uris":["https://vscode.dev/redirect","https://insiders.vscode.dev/redirect","http://127.0.0.1/","http://127.0.0.1:33418/"],"token_endpoint_auth_method":"none"}`,
}

func TestRealRegistrationsAreRepeatedAndEachRedirectURIWorks(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	for name, body := range realRegistrations {
		var sent map[string]any
		get(0, json.Unmarshal([]byte(body), &sent))
		got := s.register(body).want(201, "")
		for key, value := range sent {
			if !reflect.DeepEqual(got.fields[key], value) {
				t.Errorf("%s: %s came back as %v", name, key, got.fields[key])
			}
		}
		for _, redirect := range sent["redirect_uris"].([]any) {
			a := &app{s, got.text("client_id"), redirect.(string)}
			tokens := a.redeem(a.code("prompt", "consent"), "client_secret", got.text("client_secret")).ok()
			a.call("/mcp", tokens.text("access_token")).ok(`"ID":"password"`, `"Via":"oauth"`, `"Name":"`+sent["client_name"].(string))
		}
	}
}

func TestABareRegistrationGetsDefaultsAndNoEmptyFields(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	for _, extra := range []string{"", `,"client_uri":null,"logo_uri":"","contacts":[],"jwks":null,"grant_types":null,"x_new":{"a":1}`} {
		got := s.register(`{"client_name":"x","redirect_uris":["`+callback+`"]`+extra+`}`).want(201, "",
			`"grant_types":["authorization_code","refresh_token"]`, `"response_types":["code"]`,
			`"token_endpoint_auth_method":"client_secret_basic"`, `"client_secret":"pcs_`, `"client_secret_expires_at":0`)
		for _, absent := range []string{"null", `""`, "[]", "client_uri", "logo_uri", "contacts", "jwks"} {
			if strings.Contains(got.body, absent) {
				t.Errorf("%s is in %s", absent, got.body)
			}
		}
	}
}

func TestRegistrationKeepsOnlyTheGrantsThatItCanGive(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	got := s.register(`{"redirect_uris":["`+callback+`"],"grant_types":["authorization_code","urn:ietf:params:oauth:grant-type:device_code","client_credentials"]}`).
		want(201, "", `"grant_types":["authorization_code"]`)
	credentials := basic(got.text("client_id"), got.text("client_secret"))
	s.post(tokenPath, params("grant_type", grantCredentials), credentials...).want(400, unauthorizedClient)
	a := &app{s, got.text("client_id"), callback}
	if tokens := s.post(tokenPath, a.codeForm(a.code()), credentials...).ok(); tokens.fields["refresh_token"] != nil {
		t.Error("a client that does not refresh got a refresh token")
	}
}

func TestRegistrationRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, passwordSet)
	for _, uri := range []string{
		"javascript:alert(1)", "JavaScript:alert(1)", "data:text/html,x", "file:///tmp/x", "http://app.example/cb", "http://localhost.example/cb",
		"https://app.example/cb#x", "https://claude.ai@app.example/", `https://app.example\@claude.ai/`, "https:///cb", "https:cb", "/cb", "",
		"https://ä.example/", "https://%C3%A4.example/", " https://app.example/", "https://app.example/" + strings.Repeat("a", maxURLBytes),
	} {
		s.register(fmt.Sprintf(`{"redirect_uris":[%q,%q]}`, callback, uri)).want(400, invalidRedirectURI)
	}
	s.register(`{"client_name":"x"}`).want(400, invalidRedirectURI, "redirect_uris")
	s.register(`{"redirect_uris":["a:b"`+strings.Repeat(`,"a:b"`, maxRedirectURIs)+`]}`).want(400, invalidRedirectURI, "more than 20 redirect URIs")
	for extra, named := range map[string]string{
		`"grant_types":["client_credentials"]`:             "postern client create",
		`"response_types":["token"]`:                       "response_types",
		`"token_endpoint_auth_method":"tls_client_auth"`:   "must be one of",
		`"token_endpoint_auth_method":"private_key_jwt"`:   "jwks_uri",
		`"jwks_uri":"http://app.example/keys"`:             "https",
		`"jwks":{"keys":[]}`:                               "no public signing key",
		`"client_name":7`:                                  "client_name has the wrong type",
		`"client_name":"` + strings.Repeat("n", 201) + `"`: "longer than 200",
		`"redirect_uris":[]`:                               "each key once",
		`"x":`:                                             "not one JSON object",
	} {
		s.register(`{"redirect_uris":["`+callback+`"],`+extra+`}`).want(400, invalidClientMetadata, named)
	}
	long, escaped := `"a:`+strings.Repeat("b", 1000)+`"`, `"a:`+strings.Repeat("&", 1000)+`"`
	s.register(`{"redirect_uris":[`+long+strings.Repeat(","+long, 7)+`]}`).want(201, "")
	s.register(`{"redirect_uris":[`+long+strings.Repeat(","+long, 8)+`]}`).want(400, invalidClientMetadata, "8 KiB")
	s.register(`{"redirect_uris":[`+escaped+","+escaped+`]}`).want(400, invalidClientMetadata, "8 KiB")
	s.register(`{"redirect_uris":["a:b"],"jwks":{"x":`+escaped+`,"y":`+escaped+","+issuertest.NewKey().Set()[1:]+`}`).want(400, invalidClientMetadata, "8 KiB")
	s.register(strings.Repeat(" ", maxBodyBytes+1)).want(413, invalidRequest, "32 KiB")
	s.get(registerPath).want(405, invalidRequest, "POST")
}

func TestAClientOutlastsRestartsAndItsTokens(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, passwordSet)
		used, unused := s.newApp(), s.newApp()
		access, refresh := used.signIn()
		waiting := used.open()
		s.start(passwordSet)
		s.call("/mcp", access).ok()
		refresh = used.refresh(refresh).ok().text("refresh_token")
		used.redeem(used.returned(waiting.Allow(password)).Get("code")).ok()
		s.stays(unused.open(), 200, "Sign in")

		time.Sleep(refreshLasts)
		get(0, s.store.SweepSignIn(t.Context(), time.Now()))
		used.refresh(refresh).want(400, invalidGrant)
		used.signIn()
		unused.refresh("x").want(401, invalidClient)
		s.stays(unused.open(), 400, "Remove this server from the app and add it again")
		s.wantLogged("refused authorize: unknown-client")
	})
}

func TestOneAddressCanServeManyUsersUntilItsOwnLimits(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, passwordSet)
		for range 30 {
			a := s.newApp()
			_, refresh := a.signIn()
			a.refresh(refresh).ok()
		}

		time.Sleep(2 * time.Minute)
		s.setPolicy(`{"login": {"register": {"max": 1}, "token": {"max": 2}}}`)
		a := s.newApp()
		_, refresh := a.signIn()
		a.refresh(refresh).ok()
		for _, over := range []answer{s.register(realRegistrations["Codex"]), a.refresh(refresh)} {
			if over.want(429, temporarilyUnavailable, "Try again in").header.Get("Retry-After") != "60" {
				t.Errorf("Retry-After: %v", over.header)
			}
		}
		s.register(realRegistrations["Codex"], "From", "192.0.2.2").want(201, "")
		s.call("/mcp", password).ok()
		time.Sleep(time.Minute)
		a.refresh(refresh).ok()
	})
}

func FuzzRedirectURI(f *testing.F) {
	f.Add(callback, "http://127.0.0.1:9/callback")
	f.Add("https://app.example/cb", "https://app.example:8/cb")
	f.Add("http://[::1]/", "http://[::1]:8")
	f.Fuzz(func(t *testing.T, registered, asked string) {
		if checkRedirectURI(registered) != nil {
			return
		}
		target, ok := matchRedirectURI([]string{registered}, asked)
		if !ok || target == registered {
			return
		}
		a, b := get(url.Parse(registered)), get(url.Parse(target))
		if !isLoopback(a) || !isLoopback(b) || a.Hostname() != b.Hostname() || a.RawQuery != b.RawQuery ||
			strings.TrimPrefix(a.Path, "/") != strings.TrimPrefix(b.Path, "/") {
			t.Fatalf("%q passed for %q", asked, registered)
		}
	})
}
