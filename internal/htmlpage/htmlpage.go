// Package htmlpage gives Postern's HTML pages one layout and one set of protections.
// They have no script, and load nothing.
package htmlpage

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io/fs"
	"net/http"
	"strings"

	"github.com/postern-mcp/postern/internal/safetext"
)

var (
	//go:embed layout.html
	layout string
	//go:embed style.css
	styleFile string
	//go:embed palette.css
	palette string
	//go:embed settle.css
	settle string
	// BaseStyle is the CSS that every page has: the colours, light and dark, and the guard against double taps.
	BaseStyle = palette + settle

	// A browser hashes the text with its line ends made plain.
	style     = strings.ReplaceAll(BaseStyle+styleFile, "\r", "")
	styleHash = sha256.Sum256([]byte(style))
	// There is no form-action: Chrome applies it to every redirect after a form,
	// and a client's callback may lead anywhere.
	contentPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
)

// Page is one template inside the layout.
type Page struct{ template *template.Template }

// Must reads a page that defines "title" and "main", and may define "class"
// for the body. Its function inert spells out what a reader could not see in
// other people's text. Later files add shared templates.
func Must(files fs.FS, names ...string) *Page {
	functions := template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) },
		"inert": safetext.Text,
	}
	return &Page{template.Must(template.Must(template.New("layout").Funcs(functions).Parse(layout)).ParseFS(files, names...))}
}

// Write answers with the page, or with a bare 500 and the error.
func (p *Page) Write(w http.ResponseWriter, status int, data any) error {
	var body bytes.Buffer
	if err := p.template.Execute(&body, data); err != nil {
		http.Error(w, "The page could not be shown. The cause is in Postern's log.", http.StatusInternalServerError)
		return err
	}
	Send(w, status, contentPolicy, &body)
	return nil
}

// Send answers with HTML that is never stored or framed, under a Content-Security-Policy.
func Send(w http.ResponseWriter, status int, policy string, body *bytes.Buffer) {
	header := w.Header()
	keepPrivate(header)
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Frame-Options", "DENY")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // a browser that has left needs no answer
}

// Redirect sends the browser on with a GET, so that a form is never sent along.
func Redirect(w http.ResponseWriter, location string) {
	keepPrivate(w.Header())
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

func keepPrivate(header http.Header) {
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "same-origin")
}

// Cookie is one that scripts cannot read and other sites' forms do not carry.
// Under https, no other host or plain page can set it either.
func Cookie(publicURL, name string) *http.Cookie {
	cookie := &http.Cookie{Name: name, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if strings.HasPrefix(publicURL, "https:") {
		cookie.Name, cookie.Secure = "__Host-"+name, true
	}
	return cookie
}
