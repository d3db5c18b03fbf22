// Package forms is a browser without scripts, for tests: it keeps cookies,
// follows redirects and submits forms.
package forms

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// Browser visits the origins that it was given, and stops at a redirect to any other.
type Browser struct {
	*http.Client
}

// New returns a browser with no cookies. A nil transport is the default one.
func New(transport http.RoundTripper, origins ...string) *Browser {
	jar, _ := cookiejar.New(nil) // fails only with options
	return &Browser{&http.Client{Transport: transport, Jar: jar, CheckRedirect: func(r *http.Request, earlier []*http.Request) error {
		if len(earlier) > 10 || !slices.Contains(origins, r.URL.Scheme+"://"+r.URL.Host) {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
}

// Page is where the browser has come to rest. After an error, each step passes it on.
type Page struct {
	Err    error
	Status int
	URL    *url.URL
	Header http.Header
	HTML   string
	// Leaves is the target of a redirect that was not followed, or nil.
	Leaves *url.URL

	browser *Browser
	root    *html.Node
}

// Open goes to a URL.
func (b *Browser) Open(address string) *Page {
	return b.read(b.Get(address))
}

func (b *Browser) read(response *http.Response, err error) *Page {
	if err != nil {
		return &Page{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	p := &Page{Err: err, Status: response.StatusCode, URL: response.Request.URL, Header: response.Header, HTML: string(body), browser: b}
	p.Leaves, _ = response.Location()
	p.root, _ = html.Parse(strings.NewReader(p.HTML)) // any text parses
	return p
}

// Submit sends the first form that has all the named fields, with its hidden
// ones. Its arguments are names and values in turn.
func (p *Page) Submit(fields ...string) *Page {
	if p.Err != nil {
		return p
	}
	for form := range p.root.Descendants() {
		if form.Type != html.ElementNode || form.Data != "form" {
			continue
		}
		values, names := url.Values{}, map[string]bool{}
		for field := range form.Descendants() {
			names[attribute(field, "name")] = true
			if attribute(field, "type") == "hidden" {
				values.Set(attribute(field, "name"), attribute(field, "value"))
			}
		}
		fits := true
		for field := range slices.Chunk(fields, 2) {
			fits = fits && names[field[0]]
			values.Set(field[0], field[1])
		}
		if action, err := p.URL.Parse(attribute(form, "action")); fits && err == nil {
			return p.browser.read(p.browser.PostForm(action.String(), values))
		}
	}
	return &Page{Err: fmt.Errorf("%s (%d, redirect %v) has no form for %q: %s", p.URL.Path, p.Status, p.Leaves, fields, p.Text())}
}

// Allow goes through Postern's login and consent pages.
func (p *Page) Allow(password string) *Page {
	return p.Submit("password", password).Submit("decision", "allow")
}

// Text is what a person would read on the page, or the error.
func (p *Page) Text() string {
	if p.Err != nil {
		return p.Err.Error()
	}
	var text strings.Builder
	for node := range p.root.Descendants() {
		if node.Type == html.TextNode && node.Parent.Data != "style" {
			text.WriteString(node.Data)
		}
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func attribute(node *html.Node, name string) string {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}
