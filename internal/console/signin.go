package console

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	loginPath    = home + "/login"
	logoutPath   = home + "/logout"
	callbackPath = home + "/callback"

	// The kinds of question that postern.login is asked.
	kindPassword = "admin_password"
	kindPerson   = "admin"

	tripCookie = "postern-console-trip"
	tripLasts  = 30 * time.Minute
)

var (
	loginPage = htmlpage.Must(files, "pages/login.html")
	// ownPage is where signing in may lead.
	ownPage = regexp.MustCompile(`^/console(/[\w-]+)*(\?[\w%&=+.~-]{0,1000})?$`)
)

func (c *Console) addSignIn() {
	c.handleOpen("GET "+loginPath, func(v *visit) error { return v.showLogin(v.query("next"), nil) })
	c.handleOpen("POST "+loginPath, (*visit).login)
	c.handleOpen("GET "+callbackPath, (*visit).callback)
	c.handleFor(viewer, "POST "+logoutPath, (*visit).logout)
}

// askToSignIn leads back to the page that was asked for, or to the one that a form was on.
func (v *visit) askToSignIn() error {
	page := v.r.URL
	if !v.reads() {
		page, _ = url.Parse(v.r.Referer())
	}
	next := ""
	if page != nil {
		next = ownPage.FindString((&url.URL{Path: page.Path, RawQuery: page.Query().Encode()}).String())
	}
	if next == home {
		next = ""
	}
	if !v.reads() && v.r.URL.Path != logoutPath {
		if err := v.putSealed(noticeCookie, notDone, tripLasts); err != nil {
			return err
		}
	}
	htmlpage.Redirect(v.w, link(loginPath, "next", next))
	return nil
}

// notDone is shown beside the sign-in form, and once more on the page that it leads back to.
var notDone = notice{Tone: "warn", Text: "Your session had ended, so your last action was not done."}

func (v *visit) showLogin(next string, failure error) error {
	status, text, another := http.StatusOK, "", false
	if waiting := (notice{}); v.box.Open(noticeCookie, v.cookie(noticeCookie), &waiting) && waiting == notDone {
		text = notDone.Text
	}
	if failure != nil {
		refusal := v.Guard.Refuse(v.ctx, v.address, "console", failure)
		refusal.SetRetryAfter(v.w.Header())
		status, text = refusal.Status, refusal.Description
		another = v.r.URL.Path == callbackPath && status == http.StatusForbidden && refusal.Reason != "sign-in-lapsed"
	}
	if err := loginPage.Write(v.w, status, struct {
		Next, Problem        string
		HasPassword, Another bool
		Providers            idp.Issuers
	}{next, text, v.cfg.Auth.AdminPassword != "", another, v.providers(v.settings)}); err != nil {
		v.Guard.Log.Error("the console's sign-in page could not be shown", "error", err)
	}
	return nil
}

func denied(reason, description string) error {
	return &auth.Refusal{Status: http.StatusForbidden, Reason: reason, Description: description}
}

// enter starts a session, and goes on to the page that was asked for.
func (v *visit) enter(admin store.Admin, next string) error {
	if err := v.startSession(admin); err != nil {
		return v.showLogin(next, err)
	}
	if !ownPage.MatchString(next) {
		next = home
	}
	htmlpage.Redirect(v.w, next)
	return nil
}

func (v *visit) login() error {
	next := v.field("next")
	if v.r.PostForm.Has("provider") {
		if err := v.leaveForProvider(v.field("provider"), next, false); err != nil {
			return v.showLogin(next, err)
		}
		return nil
	}
	// No password has a space at one end, and a pasted one often does.
	guess, password := strings.TrimSpace(v.field("password")), v.cfg.Auth.AdminPassword
	right, err := v.Guard.Throttle.Guess(v.ctx, kindPassword, v.address, policy.Client{}, func() (bool, error) {
		return password != "" && subtle.ConstantTimeCompare([]byte(auth.HashSecret(guess)), []byte(auth.HashSecret(password))) == 1, nil
	})
	if !right && err == nil {
		err = denied("wrong-password", "That is not the admin password."+v.Guard.Throttle.Wait(v.ctx, kindPassword, v.address, policy.Client{}))
	}
	if !right {
		return v.showLogin(next, err)
	}
	return v.enter(store.Admin{ID: passwordAdmin}, next)
}

// trip is what a browser keeps, sealed, while it is away at a provider.
type trip struct {
	Issuer, State, Next string
	Attempt             idp.Attempt
	Expires             int64
}

// provider finds a provider for a step that will send it a request, and counts that.
func (v *visit) provider(url string) (*idp.Issuer, error) {
	provider := v.providers(v.settings).Find(url)
	if provider == nil {
		return nil, denied("unknown-provider", "That way of signing in is not offered here.")
	}
	return provider, v.Guard.Throttle.Count(v.ctx, policy.LoginInput{Kind: auth.KindToken, Address: v.address})
}

func (v *visit) leaveForProvider(url, next string, online bool) error {
	provider, err := v.provider(url)
	if err != nil {
		return err
	}
	t := trip{
		Issuer: url, State: rand.Text(), Next: ownPage.FindString(next), Expires: v.now.Add(tripLasts).Unix(),
		Attempt: idp.Attempt{RedirectURI: v.cfg.PublicURL + callbackPath, Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Online: online},
	}
	location, err := provider.LoginURL(v.ctx, t.Attempt, t.State, v.r.PostForm.Has("another"))
	if err != nil {
		return err
	}
	if err := v.putSealed(tripCookie, t, tripLasts); err != nil {
		return err
	}
	htmlpage.Redirect(v.w, location)
	return nil
}

// callback is where a provider sends the browser back to.
func (v *visit) callback() error {
	var t trip
	if !v.takeSealed(tripCookie, &t) || t.State != v.query("state") || v.now.Unix() >= t.Expires {
		return v.showLogin("", denied("sign-in-lapsed", "This sign-in is over, took longer than 30 minutes, or began in another browser. Sign in again."))
	}
	admin, err := v.identify(t)
	if errors.Is(err, idp.ErrOnlineOnly) {
		if err = v.leaveForProvider(t.Issuer, t.Next, true); err == nil {
			return nil
		}
	}
	if err != nil {
		return v.showLogin(t.Next, err)
	}
	return v.enter(admin, t.Next)
}

func (v *visit) identify(t trip) (store.Admin, error) {
	provider, err := v.provider(t.Issuer)
	if err != nil {
		return store.Admin{}, err
	}
	caller, err := provider.FinishLogin(v.ctx, t.Attempt, v.r.Form)
	if errors.Is(err, idp.ErrDeclined) {
		err = denied("provider-declined", provider.Login.Name+" did not sign you in.")
	}
	if err != nil {
		return store.Admin{}, err
	}
	admin := store.Admin{ID: caller.ID, Issuer: provider.URL, Subject: caller.Subject, Email: caller.Email, Groups: caller.Groups, Attributes: caller.Attributes}
	if err := v.Guard.MayEnter(v.ctx, loginInput(provider.Login.AdminGroups, admin, v.address)); err != nil {
		return store.Admin{}, err
	}
	role, err := v.roleOf(v.ctx, v.settings, admin, v.address)
	if err != nil {
		return store.Admin{}, err
	}
	if role == policy.NoRole {
		why := "You signed in as " + idp.AccountName(caller.Caller) + ", which is in none of the admin_groups, and has no other role here."
		if len(caller.Groups) == 0 {
			why += " The provider sent no groups for it; check login.scopes and groups_claim."
		}
		return store.Admin{}, denied("not-an-admin", why)
	}
	return admin, v.SignIns.Roster().SignedIn(v.ctx, provider, &caller)
}

func (v *visit) logout() error {
	if err := v.Store.EndAdminSession(v.ctx, v.hash(v.session.secret)); err != nil {
		return err
	}
	v.dropCookie(sessionCookie)
	htmlpage.Redirect(v.w, loginPath)
	return nil
}
