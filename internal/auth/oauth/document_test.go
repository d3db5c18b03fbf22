package oauth

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

const documentURL = "https://vendor.example/oauth/client.json"

// vendor publishes a client's metadata document and keys.
type vendor struct {
	document, keys, cacheControl string
	status, fetches              int
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.fetches++
	w.Header().Set("Cache-Control", v.cacheControl)
	w.Header().Set("Location", "/moved")
	w.WriteHeader(v.status)
	if r.URL.Path == "/keys" {
		fmt.Fprint(w, v.keys)
	} else {
		fmt.Fprint(w, v.document)
	}
}

func documentWith(extra string) string {
	return `{"client_id":"` + documentURL + `","client_name":"Vendor","redirect_uris":["http://localhost/callback"]` + extra + `}`
}

func (s *site) publish(extra string) (*app, *vendor) {
	v := &vendor{document: documentWith(extra), status: http.StatusOK}
	s.hosts["vendor.example"] = v
	return &app{s, documentURL, "http://localhost:51212/callback"}, v
}

func TestADocumentsLocalhostCallbackTakesAnyPortButOnlyItsPath(t *testing.T) {
	t.Parallel()
	a, _ := newSite(t, passwordSet).publish("")
	a.stays(a.open().Submit("password", password), 200, "Described by vendor.example", "localhost:51212", "Any program on this device")
	access, _ := a.signIn()
	a.call("/mcp", access).ok(`"ID":"` + documentURL)
	a.stays(a.open("redirect_uri", "http://localhost:51212/callback/x"), 400, "not a redirect_uri that it registered")
}

func TestADocumentsOtherGrantsAreIgnored(t *testing.T) {
	t.Parallel()
	a, _ := newSite(t, passwordSet).publish(`,"grant_types":["authorization_code","refresh_token","client_credentials",
		"urn:ietf:params:oauth:grant-type:device_code","urn:ietf:params:oauth:grant-type:jwt-bearer"]`)
	_, refresh := a.signIn()
	a.refresh(refresh).ok()
	a.post(tokenPath, params("grant_type", grantCredentials, "client_id", a.id)).want(400, unauthorizedClient)
}

func assertion(key issuertest.Key, id string, changes issuertest.Claims) []string {
	claims := issuertest.Claims{"iss": id, "sub": id, "aud": origin + tokenPath, "jti": rand.Text(), "exp": time.Now().Add(time.Minute).Unix()}
	return []string{"client_id", "", "client_assertion_type", assertionType, "client_assertion", key.Sign("JWT", claims.With(changes))}
}

func TestAssertionsAreVerifiedAndWorkOnce(t *testing.T) {
	t.Parallel()
	a, v := newSite(t, passwordSet).publish(`,"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"https://vendor.example/keys"`)
	key := issuertest.Key{JSONWebKey: jose.JSONWebKey{Key: get(rsa.GenerateKey(rand.Reader, 2048)), KeyID: "k", Algorithm: "RS256"}}
	v.keys = key.Set()
	code := a.code()

	a.redeem(code).want(401, invalidClient, "client_assertion")
	a.redeem(code, assertion(issuertest.NewKey(), a.id, nil)...).want(401, invalidClient, "signature")
	a.redeem(code, append(assertion(key, a.id, nil), "client_assertion_type", "other")...).want(401, invalidClient, "client_assertion_type")
	for _, wrong := range []issuertest.Claims{
		{"aud": "https://other.example/token"}, {"aud": []string{origin, "https://other.example"}}, {"aud": nil}, {"sub": "other"}, {"jti": nil},
		{"exp": nil}, {"exp": "soon"}, {"exp": time.Now().Add(-time.Hour).Unix()}, {"exp": time.Now().Add(48 * time.Hour).Unix()},
		{"nbf": time.Now().Add(time.Hour).Unix()},
	} {
		a.redeem(code, assertion(key, a.id, wrong)...).want(401, invalidClient, "The client_assertion")
	}

	once := assertion(key, a.id, nil)
	refresh := a.redeem(code, once...).ok().text("refresh_token")
	a.start(passwordSet)
	a.refresh(refresh, once...).want(401, invalidClient, "has been used")
	a.refresh(refresh, assertion(key, a.id, issuertest.Claims{"aud": origin})...).ok()
}

func TestAClientThatOffersNoneTooMayUseEither(t *testing.T) {
	t.Parallel()
	a, v := newSite(t, passwordSet).publish(`,"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"https://vendor.example/keys",
		"token_endpoint_auth_methods_supported":["none","private_key_jwt"]`)
	key := issuertest.NewKey()
	v.keys = key.Set()
	_, refresh := a.signIn()
	a.refresh(refresh, assertion(key, a.id, nil)...).ok()
	a.refresh(refresh, assertion(issuertest.NewKey(), a.id, nil)...).want(401, invalidClient)
}

func TestABlockedFetchNamesItsCauseAndBothWaysOut(t *testing.T) {
	t.Parallel()
	a, v := newSite(t, passwordSet).publish("")
	v.status = http.StatusForbidden
	a.stays(a.open(), 503, documentURL, "403 Forbidden", "client_metadata.pinned", "client_metadata.enabled")
	a.refresh("x").want(503, temporarilyUnavailable, "403 Forbidden")
	a.wantLogged("refused authorize: fetch-failed")

	const off = passwordSet + ", client_metadata: {enabled: false"
	a.reload(off + "}")
	a.stays(a.open(), 400, "registers instead")
	if body := a.get(serverMetadataPath).ok().body; strings.Contains(body, `"client_id_metadata_document_supported":true`) {
		t.Errorf("documents are still advertised: %s", body)
	}

	key := issuertest.NewKey()
	a.file("vendor.json", "\ufeff"+documentWith(",\r\n"+`"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"https://vendor.example/keys","jwks":`+key.Set()))
	a.reload(off + ", pinned: [vendor.json]}")
	a.redeem(a.code(), assertion(key, a.id, nil)...).ok()
	if v.fetches != 1 {
		t.Errorf("%d fetches", v.fetches)
	}
}

func TestAMistakeInAPinnedDocumentNamesTheFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.file("good.json", documentWith(""))
	s.file("bad.json", "<html>")
	for files, named := range map[string]string{"bad.json": "bad.json is not", "gone.json": "gone.json: no such file", "good.json, good.json": "the same client"} {
		_, err := ReadPinned(s.config("client_metadata: {pinned: [" + files + "]}"))
		s.wantText(fmt.Sprint(err), "postern.yaml:2", named)
	}
}

func TestDocumentsThatCannotBeTrustedAreRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, v := newSite(t, passwordSet).publish("")
		for _, id := range []string{
			"http://vendor.example/c.json", "https://vendor.example", "https://vendor.example/", "https://vendor.example/a/../c.json",
			"https://user@vendor.example/c.json", documentURL + "#x",
		} {
			a.stays(a.open("client_id", id), 400, "must start with https://")
		}
		if v.fetches != 0 {
			t.Fatal("one of them was fetched")
		}
		for named, change := range map[string]vendor{
			"not the URL that it was":     {status: 200, document: strings.Replace(v.document, "client.json", "other.json", 1)},
			"cannot keep a client secret": {status: 200, document: documentWith(`,"token_endpoint_auth_method":"client_secret_post"`)},
			"not one JSON object":         {status: 200, document: "<html>"},
			"too large":                   {status: 200, document: v.document + strings.Repeat(" ", maxBodyBytes)},
			"redirects are not followed":  {status: 302},
			"404 Not Found":               {status: 404},
		} {
			*v = change
			a.stays(a.open(), 400, named)
			time.Sleep(retryAfter)
		}
		if text := a.stays(a.open("client_id", "https://down.example/c.json"), 503, "could not be reached").Text(); strings.Contains(text, "10.1.2.3") {
			t.Errorf("the network's error is shown: %s", text)
		}
		a.wantLogged("could not be fetched", "10.1.2.3")
	})
}

func TestDocumentsAreCachedAndOutlastABadHour(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, v := newSite(t, passwordSet).publish("")
		v.cacheControl = "public, max-age=300"
		after := func(wait time.Duration, status, fetches int) {
			t.Helper()
			time.Sleep(wait)
			if a.stays(a.open(), status); v.fetches != fetches {
				t.Fatalf("%d fetches; want %d", v.fetches, fetches)
			}
		}
		after(0, 200, 1)
		after(299*time.Second, 200, 1)
		after(time.Second, 200, 2)
		v.status = http.StatusBadGateway
		after(time.Hour, 200, 3)
		after(time.Second, 200, 3)
		v.status = http.StatusGone
		after(time.Minute, 400, 4)
	})
}

func TestFetchesCountAsRegistrations(t *testing.T) {
	t.Parallel()
	a, v := newSite(t, passwordSet).publish("")
	a.setPolicy(`{"login": {"register": {"max": 1}, "token": {"max": 2}}}`)
	a.stays(a.open(), 200)
	a.stays(a.open("client_id", documentURL+"?2"), 429, "Too many requests")
	if a.stays(a.open(), 200); v.fetches != 1 {
		t.Errorf("%d fetches", v.fetches)
	}
}

func TestStrangersCannotCrowdOutAnAllowedClient(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, v := newSite(t, passwordSet).publish(`,"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"https://vendor.example/keys"`)
		key := issuertest.NewKey()
		v.keys = key.Set()
		refresh := a.redeem(a.code(), assertion(key, a.id, nil)...).ok().text("refresh_token")

		release := make(chan struct{})
		defer close(release)
		a.hosts["slow.example"] = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release })
		for i := range 40 {
			go a.refresh("x", "client_id", fmt.Sprint("https://slow.example/", i))
		}
		synctest.Wait()
		a.refresh("x", "client_id", documentURL+"?new").want(503, temporarilyUnavailable)
		a.strangers.documents.Purge() // as enough other clients would
		a.strangers.keys.Purge()
		a.refresh(refresh, assertion(key, a.id, nil)...).ok()
	})
}

func FuzzDocument(f *testing.F) {
	f.Add([]byte(documentWith(`,"jwks":`+issuertest.NewKey().Set())), "max-age=5")
	f.Fuzz(func(t *testing.T, text []byte, cacheControl string) {
		if keep := keepFor(http.Header{"Cache-Control": {cacheControl}}); keep < keepAtLeast || keep > keepAtMost {
			t.Fatalf("kept for %s", keep)
		}
		client, err := parseDocument(text)
		if err == nil && (mayUse(&client, grantCredentials) || checkRedirectURIs(client.RedirectURIs) != nil || !strings.HasPrefix(strings.ToLower(client.ID), "https://")) {
			t.Fatalf("accepted %+v", client)
		}
	})
}
