package oauth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"testing"

	"golang.org/x/oauth2"
)

// github answers as GitHub documents for its web flow and REST API.
type github struct {
	site, api string
	asked     url.Values
	lists     map[string][]claims
	broken    string // a path that fails
}

func (g *github) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch address := "https://" + r.Host + r.URL.Path; {
	case address == g.site+"/login/oauth/authorize":
		g.asked = r.URL.Query()
		answer := params("code", "c", "state", g.asked.Get("state"), "iss", g.site+"/login/oauth")
		http.Redirect(w, r, g.asked.Get("redirect_uri")+"?"+answer, http.StatusFound)
	case address == g.site+"/login/oauth/access_token": // a form, and 200 even for an error
		w.Header().Set("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
		if r.PostFormValue("client_secret") != "s" || oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) != g.asked.Get("code_challenge") {
			fmt.Fprint(w, "error=incorrect_client_credentials")
		} else {
			fmt.Fprint(w, "access_token=opaque&scope=read%3Aorg%2Cuser%3Aemail&token_type=bearer")
		}
	case r.Header.Get("Authorization") != "Bearer opaque" || address == g.api+g.broken:
		w.WriteHeader(http.StatusForbidden)
	case address == g.api+"/user":
		fmt.Fprint(w, `{"login": "ann", "id": 9007199254740993, "email": "public@example.com"}`)
	default:
		list, size := g.lists[address[len(g.api):]], get(strconv.Atoi(r.FormValue("per_page")))
		from := min(len(list), (get(strconv.Atoi(r.FormValue("page")))-1)*size)
		get(0, json.NewEncoder(w).Encode(list[from:min(len(list), from+size)]))
	}
}

func TestSignInWithGitHub(t *testing.T) {
	t.Parallel()
	for keys, g := range map[string]*github{
		`url: "https://github.com"`:                 {site: "https://github.com", api: "https://api.github.com"},
		`url: "https://git.example/", type: github`: {site: "https://git.example", api: "https://git.example/api/v3"},
	} {
		a := newSite(t, `issuers: [{`+keys+`, login: {client_id: postern, client_secret: s}}]`).newApp()
		a.hosts[get(url.Parse(g.site)).Host], a.hosts[get(url.Parse(g.api)).Host] = g, g
		g.lists = map[string][]claims{
			"/user/emails": {{"email": "old@example.com", "verified": true}, {"email": "Ann@example.com", "primary": true, "verified": true}},
			"/user/orgs":   {{"login": "Acme"}},
		}
		for i := range 150 {
			g.lists["/user/teams"] = append(g.lists["/user/teams"], claims{"slug": fmt.Sprint("team-", i), "organization": claims{"login": "Acme"}})
		}
		refused := a.stays(a.stays(a.open(), 200, "Continue with GitHub").Submit("provider", g.site), 403, "ann@example.com")

		a.setPolicy(`{"login": {"people": [{"groups": ["acme:team-149"], "emails": ["ann@example.com"]}]}}`)
		tokens := a.redeem(a.returned(refused.Submit("provider", g.site).Submit("decision", "allow")).Get("code")).ok()
		a.call("/mcp", tokens.text("access_token")).ok(`"ID":"oidc:`+g.site+`#9007199254740993"`, `"Acme"`, `"acme"`, `"login":"ann"`)
		if g.asked.Get("scope") != "read:org user:email" || g.asked.Get("prompt") != "select_account" {
			t.Errorf("GitHub was asked for %v", g.asked)
		}

		g.lists["/user/emails"][1]["verified"] = false
		a.stays(a.open().Submit("provider", g.site), 403, "has not verified its email address")
		for _, g.broken = range []string{"/user", "/user/emails", "/user/orgs", "/user/teams"} {
			a.stays(a.open().Submit("provider", g.site), 503, "did not work")
		}
		a.reload(`issuers: [{` + keys + `, login: {client_id: postern, client_secret: wrong}}]`)
		a.stays(a.open().Submit("provider", g.site), 503, "did not work")
		a.wantLogged("incorrect_client_credentials", "check login.client_id")
	}
}
