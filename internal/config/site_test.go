package config

import (
	"strings"
	"testing"
)

func (a *testApp) WebURL() string { return a.URL }

const (
	withAdmin = "auth: {admin_password: a-long-admin-password}\n"
	withACME  = "public_url: https://mcp.example.com:8443\ntls: {acme: {}}\n"
)

func TestSitesAreNamedAsBrowsersNameThem(t *testing.T) {
	c := mustLoad(t, oneUpstream+withAdmin+withACME+`sites:
  Kanna.Example.com.: {upstream: app}
  bücher.example.com: {url: "http://LocalHost:80/"}
`)
	expect(t, "sites", c.Sites, Sites{
		"kanna.example.com":         {Upstream: "app", URL: "http://127.0.0.1:3000", Origin: "https://kanna.example.com:8443"},
		"xn--bcher-kva.example.com": {URL: "http://localhost", Origin: "https://xn--bcher-kva.example.com:8443"},
	})
	c = mustLoad(t, oneUpstream+withAdmin+`sites: {app.localhost: {url: "unix:/run/app.sock"}}`)
	expect(t, "socket", c.Sites["app.localhost"].Socket, "/run/app.sock")
	expect(t, "origin", c.Sites["app.localhost"].Origin, "http://app.localhost:8780")
}

func TestMistakesInSites(t *testing.T) {
	public := withAdmin + withACME
	for _, test := range []struct{ text, want string }{
		{withACME + "sites: {a.example.com: {upstream: app}}", "only an administrator"},
		{public + "sites: {MCP.example.com: {upstream: app}}", "a name of its own"},
		{public + `sites: {"https://a.example.com": {upstream: app}}`, "a host name alone"},
		{public + `sites: {"a.example.com:8443": {upstream: app}}`, "a host name alone"},
		{public + `sites: {"*.example.com": {upstream: app}}`, "a host name alone"},
		{public + "sites: {192.0.2.1: {upstream: app}}", "a host name alone"},
		{public + "sites: {a.internal: {upstream: app}}", "needs a public DNS name"},
		{public + "sites: {a.example.com: {upstream: app}, A.example.com: {upstream: app}}", "twice"},
		{public + "sites: {a.example.com: {upstream: ap}}", `did you mean "app"`},
		{public + "sites: {a.example.com: {}}", "in one way"},
		{public + `sites: {a.example.com: {upstream: app, url: "http://127.0.0.1:1"}}`, "in one way"},
		{public + `sites: {a.example.com: {url: "http://127.0.0.1:1/ui"}}`, "its address alone: http://127.0.0.1:1"},
		{public + "sites: {a.example.com: {upstream: app, cert_file: a.pem}}", "or neither"},
		{withAdmin + "sites: {a.example.com: {upstream: app}}", "like kanna.localhost"},
	} {
		if _, err := load(oneUpstream + test.text); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s\ngave %v, want %q", test.text, err, test.want)
		}
	}
}
