package approvals

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestReleaseChecksTheCaller(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{})
	holdAs := func(token string) string { return s.hold(s.Connect(harness.Client{Token: token}), `{}`) }

	kept, renewed := holdAs(s.Token("kept")), holdAs(s.Token("renewed"))
	s.MustRun("token", "revoke", "renewed")
	s.Token("renewed") // the same name, in other hands
	wantText(t, s.approve(renewed, approval.Refused).Text("reason"), "revoked")

	goodID, goodToken := s.agent("good")
	goneID, goneToken := s.agent("gone")
	good, gone := holdAs(goodToken), holdAs(goneToken)
	s.MustRun("client", "revoke", goneID)
	s.approve(gone, approval.Refused)

	byPassword := holdAs(harness.Password)
	s.WriteConfig(s.app.Config() + "approvals: {wait: 0s}\nauth: {password: another-long-password}")
	s.Reload()
	s.approve(byPassword, approval.Refused)

	renewedSession := s.Connect(harness.Client{Token: "another-long-password"})
	if rule := harness.Refusal(harness.Call(t, renewedSession, "wipe", `{}`)); rule != "revoked" {
		t.Errorf("the repeat was told of %q", rule)
	}
	whileOff := s.hold(renewedSession, `{}`)
	s.MustRun("off")
	wantText(t, s.approve(whileOff, approval.Refused).Text("reason"), "switched off")
	s.MustRun("on")
	s.wantRuns(0)

	s.approve(kept, approval.Done)
	wantText(t, s.approve(good, approval.Done).Text("caller"), goodID)
	s.wantRuns(2)
}

// agent creates an OAuth client, and gets it an access token.
func (s *site) agent(name string) (id, token string) {
	s.t.Helper()
	var client struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	var answer struct {
		Token string `json:"access_token"`
	}
	_ = json.Unmarshal([]byte(s.MustRun("client", "create", name, "--json")), &client) // the next step shows a failure
	form := url.Values{"grant_type": {"client_credentials"}, "client_id": {client.ID}, "client_secret": {client.Secret}}
	response := s.Do(http.MethodPost, "/oauth/token", form.Encode(), "Content-Type: application/x-www-form-urlencoded")
	if json.Unmarshal([]byte(response.Body), &answer) != nil || answer.Token == "" {
		s.t.Fatalf("getting a token: %s", response.Body)
	}
	return client.ID, answer.Token
}

func TestReleaseDecidesAgain(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{})
	session := s.Connect(harness.Client{})
	denied, widened, lifted := s.hold(session, `{"n":1}`), s.hold(session, `{"n":2}`), s.hold(session, `{"n":3}`)
	s.setRules(`
hold contains {"rule": "four-eyes", "message": "This deletes data."} if input.action.arguments.n in {1, 2}

deny contains {"rule": "frozen", "message": "Not today."} if input.action.arguments.n == 1

hold contains {"rule": "legal", "message": "Ask legal."} if input.action.arguments.n == 2
`)
	s.approve(denied, approval.Refused)
	if result := harness.Call(t, session, "wipe", `{"n":1}`); harness.Refusal(result) != "frozen" || approvalID(result) != denied {
		t.Errorf("the repeat got %v", result.Meta)
	}

	s.approve(widened, approval.Replaced)
	next := s.hold(session, `{"n":2}`)
	if pending := s.holds(); next == widened || len(pending) != 2 || pending[1].ID != next || len(pending[1].Rules) != 2 {
		t.Errorf("the new rule was not put to a person: %+v", pending)
	}
	if again := s.hold(session, `{"n":3}`); again != lifted {
		t.Error("a repeat left its hold behind when the rule was lifted")
	}
	s.wantRuns(0)

	s.approve(next, approval.Done)
	s.approve(lifted, approval.Done)
	wantText(t, harness.Text(harness.Call(t, session, "wipe", `{"n":3}`)), "not run again")
	s.wantRuns(2)
}

func TestTheResultIsCollectedThoughTheCallWouldNowBeRefused(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{
		rules: fourEyes + `

lookup["rows"] := {"tool": "count", "arguments": {}} if input.action.name == "wipe"

deny contains {"rule": "empty", "message": "It is empty."} if input.facts.rows.content[0].text == "none"
`,
		app: func(app *harness.App) {
			app.Tool("count", nil, func(context.Context, json.RawMessage) string {
				if strings.Contains(fmt.Sprint(app.Calls()), "wipe") {
					return "none"
				}
				return "some"
			})
		},
	})
	session := s.Connect(harness.Client{})
	s.approve(s.hold(session, `{}`), approval.Done)
	wantText(t, harness.Text(harness.Call(t, session, "wipe", `{}`)), "wiped", "not run again")
	if rule := harness.Refusal(harness.Call(t, session, "wipe", `{"other":1}`)); rule != "empty" {
		t.Errorf("a new call was refused by %q", rule)
	}
}

func TestOverALimitAPersonIsAsked(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{rules: `
limit contains {"rule": "euros", "key": "all", "max": 100, "per": "24h", "cost": input.action.arguments.euros, "over": "hold"} if input.action.name == "wipe"

limit contains {"rule": "ceiling", "key": "all", "max": 1000, "per": "24h", "cost": input.action.arguments.euros} if input.action.name == "wipe"
`})
	session := s.Connect(harness.Client{})
	if rule := harness.Refusal(harness.Call(t, session, "wipe", `{"euros":2000}`)); rule != "ceiling" || len(s.holds()) > 0 {
		t.Errorf("past the hard limit the call was stopped by %q", rule)
	}
	first, second := s.hold(session, `{"euros":600}`), s.hold(session, `{"euros":601}`)
	if result := harness.Call(t, session, "wipe", `{"euros":90}`); result.IsError {
		t.Errorf("held calls were charged: %s", harness.Text(result))
	}
	s.approve(first, approval.Done)
	s.hold(session, `{"euros":5}`) // the approved call counts
	wantText(t, s.approve(second, approval.Refused).Text("reason"), "ceiling")
	s.wantRuns(2)
}

func TestSettingsAloneHoldAndCap(t *testing.T) {
	t.Parallel()
	s := start(t, setUp{rules: "\n", config: "policy:\n  settings: {holds: [{risk: destructive}], max_pending_holds: 2}"})
	session := s.Connect(harness.Client{})
	first := s.hold(session, `{"n":1}`)
	s.hold(session, `{"n":2}`)
	if result := harness.Call(t, session, "wipe", `{"n":3}`); harness.Refusal(result) != "max-pending-holds" || approvalID(result) != "" {
		t.Errorf("the third call got %v", result.Meta)
	}
	s.hold(session, `{"n":1}`)
	s.hold(s.Connect(harness.Client{Token: s.Token("other")}), `{"n":3}`)
	s.MustRun("approvals", "reject", first)
	s.hold(session, `{"n":3}`)
	s.wantRuns(0)
	s.MustRun("policy", "replay")
}
