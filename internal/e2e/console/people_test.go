package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

// company is a server whose people sign in through one provider.
type company struct {
	*harness.Server
	t        *testing.T
	app      *harness.App
	provider *issuertest.Issuer
}

var departments = map[string]string{"ann": "security", "bob": "security", "dan": "staff", "ida": "it", "lea": "leads", "vic": "audit"}

func startCompany(t *testing.T) *company {
	c := &company{t: t, provider: issuertest.New("")}
	c.provider.URL = harness.Serve(t, c.provider)
	c.Server, c.app = start(t, c.config(`["*@example.com"]`, 2), "wire")
	return c
}

func (c *company) config(people string, quorum int) string {
	return fmt.Sprintf(`auth:
		  admin_password: %s
		  issuers: [{url: %q, audience: mcp-api, login: {client_id: postern, admin_groups: [it]}}]
		policy:
		  settings:
		    login: {people: [{emails: %s}], viewers: [{groups: [audit]}], approvers: [{groups: [security, leads]}]}
		    holds: [{tools: [wire], approvers: ["group:security"], quorum: %d}]
		`, consoletest.Password, c.provider.URL, people, quorum)
}

func (c *company) reload(people string, quorum int) {
	if c.WriteConfig("approvals: {wait: 1ms}\n" + c.app.Config() + c.config(people, quorum)); !c.Reload() {
		c.t.Fatal("the reload failed")
	}
}

// become sets whom the provider signs in next.
func (c *company) become(name string) {
	c.provider.Change(func() {
		c.provider.Person = issuertest.Claims{"sub": "00u" + name, "email": name + "@example.com", "groups": []string{departments[name]}}
	})
}

func (c *company) grant(name, clientName string) string {
	c.become(name)
	page, redeem := authorize(c.t, c.Server, clientName, c.provider.URL)
	return redeem(page.Submit("provider", c.provider.URL).Submit("decision", "allow"))
}

func (c *company) console(name string) admin {
	c.become(name)
	b := forms.New(nil, c.URL, c.provider.URL)
	return sessionOf(c.t, b, b.Open(c.URL+"/console").Submit("provider", c.provider.URL))
}

func (c *company) tab(name string) *browser.Tab {
	c.become(name)
	tab := browser.Open(c.t)
	tab.Go(c.URL + "/console")
	tab.Follow("button[name=provider]")
	return tab
}

func (c *company) page(as admin, path string) string {
	return c.Do(http.MethodGet, path, "", as.cookie).Body
}

func (c *company) approve(as admin, id string) {
	as.post(c.Server, "/console/approvals/"+id, "verdict=approve")
}

func TestAQuorumThroughTheConsole(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	ann, bob, lea := c.console("ann"), c.console("bob"), c.console("lea")
	id := hold(t, c.Connect(harness.Client{Token: c.grant("dan", "Claude")}), "wire", "rent")
	for _, as := range []admin{ann, ann, lea, c.console("ida"), c.console("vic"), signIn(t, c.Server)} {
		c.approve(as, id)
	}
	wantText(t, c.MustRun("approvals", "list"), "dan@example.com", "by ann@example.com", "1 more approval from group:security")
	wantText(t, c.page(ann, "/console/approvals"), "you have approved it already")
	if len(c.app.Calls()) > 0 {
		t.Fatal("one approver was enough")
	}
	c.approve(bob, id)
	harness.Eventually(t, "the call's record", func() bool {
		return slices.ContainsFunc(c.Audit("call"), func(e harness.Event) bool {
			return e.Text("email") == "dan@example.com" && e.Text("approved_by") == fmt.Sprintf("oidc:%[1]s#00uann oidc:%[1]s#00ubob", c.provider.URL)
		})
	})

	own := hold(t, c.Connect(harness.Client{Token: c.grant("ann", "Claude")}), "pay", "bonus")
	c.approve(ann, own)
	wantText(t, c.page(ann, "/console/approvals/"+own), "it is your own call")

	// An approval that was enough under the old policy is not under the new one.
	c.reload(`["*@example.com"]`, 1)
	id = hold(t, c.Connect(harness.Client{Token: c.grant("dan", "Claude")}), "wire", "more rent")
	c.reload(`["*@example.com"]`, 2)
	c.approve(ann, id)
	harness.Eventually(t, "a new hold", func() bool { return strings.Contains(c.page(ann, "/console/approvals/"+id), "Other rules held it") })
	if got := c.app.Calls(); !slices.Equal(got, []string{"wire"}) {
		t.Errorf("the app saw %q", got)
	}
}

func TestEachRoleMayDoOnlyItsOwn(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	id := hold(t, c.Connect(harness.Client{Token: c.Token("ci")}), "pay", "rent")
	forAdministrators := []string{"/switch", "/caps/reset", "/clients/revoke", "/clients/people", "/tools/accept", "/flows/clear"}
	for name, forbidden := range map[string][]string{"vic": append(forAdministrators, "/approvals/"+id, "/inbox/chats"), "lea": forAdministrators} {
		as := c.console(name)
		for _, path := range forbidden {
			if got := as.post(c.Server, "/console"+path, "to=off&token=ci&verdict=approve"); got.Status != http.StatusForbidden {
				t.Errorf("%s got %d from %s", name, got.Status, path)
			}
		}
		if offered := strings.Contains(c.page(as, "/console/approvals"), `value="approve"`); offered != (name == "lea") || !as.isIn(c.Server) {
			t.Errorf("%s is offered Approve: %v", name, offered)
		}
	}
	wantText(t, c.MustRun("approvals", "list"), id)
	c.approve(c.console("lea"), id)
	harness.Eventually(t, "the call", func() bool { return len(c.app.Calls()) == 1 })
	c.console("ida").post(c.Server, "/console/switch", "to=off")
	wantAudited(t, c.Server, "off", "oidc:"+c.provider.URL+"#00uida")
}

func TestABlockEndsAllThatAPersonHas(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	hers, his, session := c.grant("ann", "Claude"), c.grant("bob", "Claude"), c.console("ann")
	outside := c.provider.Token(issuertest.Claims{"sub": "00uann", "aud": "mcp-api", "client_id": "cli", "scope": "mcp:write"})
	hold(t, c.Connect(harness.Client{Token: hers}), "pay", "rent")
	if status := statusWith(c.Server, outside); status != http.StatusOK {
		t.Fatalf("before the block, the provider's own token gets %d", status)
	}
	wantText(t, c.MustRun("people", "block", " Ann@Example.com"), "Blocked ann@example.com", "1 grant, 1 console session, 1 held call")
	harness.Eventually(t, "her tokens to stop", func() bool {
		return statusWith(c.Server, hers) == http.StatusUnauthorized && statusWith(c.Server, outside) == http.StatusForbidden
	})
	if session.isIn(c.Server) || statusWith(c.Server, his) != http.StatusOK {
		t.Errorf("her session is open: %v; his token gets %d", session.isIn(c.Server), statusWith(c.Server, his))
	}
	wantText(t, c.MustRun("approvals", "list", "--recent"), "cancelled", "has been blocked")
	wantText(t, forms.New(nil, c.URL, c.provider.URL).Open(c.URL+"/console").Submit("provider", c.provider.URL).Text(), "has blocked this account")
	wantText(t, c.MustRun("people", "list", "--json"), `"blocked"`, "bob@example.com")
	wantText(t, c.MustRun("people", "block", "email:nobody@example.com"), "check its spelling")

	ida := c.console("ida")
	ida.post(c.Server, "/console/clients/people", "unblock="+url.QueryEscape("oidc:"+c.provider.URL+"#00uann"))
	if statusWith(c.Server, c.grant("ann", "Claude")) != http.StatusOK || statusWith(c.Server, hers) != http.StatusUnauthorized {
		t.Error("after an unblock, she must be able to sign in, and must have to")
	}
	wantAudited(t, c.Server, "person_unblocked", "oidc:"+c.provider.URL+"#00uida", "email", "ann@example.com")
}

func TestThePagesNamePeople(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	c.grant("dan", "Claude")
	c.grant("lea", "Cursor")
	id := hold(t, c.Connect(harness.Client{Token: c.grant("dan", "Claude")}), "wire", "Dear Sir,\nthe rent.")
	c.approve(c.console("ann"), id)
	c.reload(`["dan@example.com"]`, 2)
	tab := c.tab("ida")
	tab.Go(c.URL + "/console/approvals")
	inspect(t, tab, "quorum", "dan@example.com", "ann@example.com", "1 more approval")
	tab.Go(c.URL + "/console/clients")
	wantText(t, textOf(tab, "#shut-out"), "lea@example.com")
	if grants := textOf(tab, "#grants"); strings.Contains(grants, "lea@") || strings.Count(grants, "returns to 127.0.0.1:9") != 2 {
		t.Errorf("the grants are:\n%s", grants)
	}
	inspect(t, tab, "shut-out", "first used", "from 127.0.0.1")
	tab.Follow("a#people")
	confirm(t, tab, "button[name=block][value$=dan]")
	inspect(t, tab, "people", "Blocked dan@example.com, and ended 2 grants", "Unblock")
}
