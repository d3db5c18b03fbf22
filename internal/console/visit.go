package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	maxFormBytes = 256 << 10
	noticeCookie = "postern-notice"
	maxNotice    = 400 // characters
)

var sameOrigin = http.NewCrossOriginProtection()

// visit is one request, with the settings that it began under.
type visit struct {
	*Console
	*settings
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context // once signed in, what the store notes under it names the administrator
	now     time.Time
	address string
	session session
	emails  map[string]string // of the people whom the page names
	// connects are the other origins that the page's script may call.
	connects []string
}

// problem is an error that is meant for the administrator. Any other is a fault of ours.
type problem struct {
	status int
	text   string
}

func (p *problem) Error() string { return p.text }

func refuse(status int, format string, args ...any) error {
	return &problem{status, fmt.Sprintf(format, args...)}
}

var errForeignForm = refuse(http.StatusForbidden, "This form came from another site, or from an earlier sign-in. Nothing was changed. Load the page again.")

// handle adds a route, in the terms of [http.ServeMux]. A GET is for every role, and anything else for administrators.
func (c *Console) handle(pattern string, serve func(*visit) error) {
	role := administrator
	if strings.HasPrefix(pattern, "GET ") {
		role = viewer
	}
	c.handleFor(role, pattern, serve)
}

// handleFor adds a route for those who have a role, or a higher one.
// A POST gets there only with the session's token, and with r.PostForm read.
func (c *Console) handleFor(role policy.Role, pattern string, serve func(*visit) error) {
	c.handleOpen(pattern, func(v *visit) error {
		switch err := v.resumeSession(); {
		case errors.Is(err, store.ErrNotFound):
			return v.askToSignIn()
		case err != nil:
			return err
		case !v.reads() && !v.session.sent(v.r.PostForm):
			return errForeignForm
		}
		if err := v.require(role); err != nil {
			return err
		}
		return serve(v)
	})
}

// handleOpen adds a route for anyone.
func (c *Console) handleOpen(pattern string, serve func(*visit) error) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r)
		err := v.readForm()
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.showProblem(err)
		}
	})
}

func (c *Console) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	return &visit{Console: c, settings: c.settings.Load(), w: w, r: r, ctx: r.Context(), now: time.Now(), address: gate.Address(r), emails: map[string]string{}}
}

func (v *visit) reads() bool {
	return v.r.Method == http.MethodGet || v.r.Method == http.MethodHead
}

func (v *visit) readForm() error {
	if sameOrigin.Check(v.r) != nil {
		v.Guard.Audit.Refused(v.address, "console: cross-site-form")
		return errForeignForm
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if v.r.ParseForm() != nil || !isText(v.r.Form) {
		return refuse(http.StatusBadRequest, "The address or the form is damaged, or longer than %d KiB.", maxFormBytes>>10)
	}
	return nil
}

// isText keeps from the store what PostgreSQL would refuse.
func isText(form url.Values) bool {
	for _, values := range form {
		if all := strings.Join(values, " "); !utf8.ValidString(all) || strings.ContainsRune(all, 0) {
			return false
		}
	}
	return true
}

// field is a value of the posted form.
func (v *visit) field(name string) string { return v.r.PostForm.Get(name) }

// query is a value of the address, without the spaces that pasting brings.
func (v *visit) query(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

func (v *visit) notFound() error {
	return refuse(http.StatusNotFound, "The console has no such page.")
}

// notice is what the next page says of the last action.
type notice struct {
	Text string `json:"t"`
	Tone string `json:"c"` // "warn" or "bad"; green if empty
	// TookReply tells the page's script that it need no longer keep the reply that was typed.
	TookReply bool `json:"r,omitempty"`
}

// done ends an action: it sends the browser to a page, which says what happened.
func (v *visit) done(path, format string, args ...any) error {
	return v.leave(path, notice{Text: fmt.Sprintf(format, args...)})
}

// failed is done for an action that changed nothing.
func (v *visit) failed(path, format string, args ...any) error {
	return v.leave(path, notice{Text: fmt.Sprintf(format, args...), Tone: "bad"})
}

func (v *visit) leave(path string, n notice) error {
	n.Text = strings.ToValidUTF8(fmt.Sprintf("%.*s", maxNotice, n.Text), "\ufffd")
	if err := v.putSealed(noticeCookie, n, time.Minute); err != nil {
		return err
	}
	htmlpage.Redirect(v.w, path)
	return nil
}

func (v *visit) putSealed(name string, value any, lasts time.Duration) error {
	sealed, err := v.box.Seal(name, value)
	if err == nil {
		v.setCookie(name, sealed, lasts)
	}
	return err
}

// takeSealed reads a cookie, and removes it.
func (v *visit) takeSealed(name string, value any) bool {
	sealed := v.cookie(name)
	if sealed != "" {
		v.dropCookie(name)
	}
	return v.box.Open(name, sealed, value)
}

func (v *visit) cookie(name string) string {
	cookie, err := v.r.Cookie(htmlpage.Cookie(v.cfg.PublicURL, name).Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (v *visit) setCookie(name, value string, lasts time.Duration) {
	cookie := htmlpage.Cookie(v.cfg.PublicURL, name)
	cookie.Value, cookie.MaxAge = value, int(lasts.Seconds())
	http.SetCookie(v.w, cookie)
}

func (v *visit) dropCookie(name string) { v.setCookie(name, "", -time.Second) }

// link is a path with those of the names and values that are not empty.
func link(path string, namesAndValues ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		if namesAndValues[i+1] != "" {
			query.Set(namesAndValues[i], namesAndValues[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}
