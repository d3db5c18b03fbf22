package apps

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/openapi"
)

func init() { register("openapi", func() App { return new(OpenAPI) }) }

// OpenAPI is a REST app, whose operations are in a document or written by hand.
type OpenAPI struct {
	HTTP
	Document   string           `yaml:"document"` // a file or a URL
	Routes     map[string]Route `yaml:"routes"`
	Operations Operations       `yaml:"operations"`

	documentSum [sha256.Size]byte // of the file, so that a reload sees a change to it
}

// Operations chooses among a document's operations; see [openapi.Filter].
type Operations struct {
	Allow []string `yaml:"allow"`
	Deny  []string `yaml:"deny"`
}

// Check implements [config.Section].
func (o *Operations) Check(at config.Position) {
	if at.Key("allow").Given() && len(o.Allow) == 0 {
		at.Key("allow").Fail("this allows nothing; list operations, or remove it to allow all")
	}
}

// Route is one operation. It has a path under exactly one method.
type Route struct {
	Get         string `yaml:"get"`
	Head        string `yaml:"head"`
	Post        string `yaml:"post"`
	Put         string `yaml:"put"`
	Patch       string `yaml:"patch"`
	Delete      string `yaml:"delete"`
	Description string `yaml:"description"`
}

func (r *Route) paths() map[string]string {
	paths := map[string]string{
		http.MethodGet: r.Get, http.MethodHead: r.Head, http.MethodPost: r.Post, http.MethodPut: r.Put, http.MethodPatch: r.Patch, http.MethodDelete: r.Delete,
	}
	maps.DeleteFunc(paths, func(_, path string) bool { return path == "" })
	return paths
}

var routeName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (r *Route) check(name string, at config.Position) {
	if !routeName.MatchString(name) {
		at.Fail("clients refuse other tool names; use up to 64 letters, digits, - and _")
	}
	if len(r.paths()) != 1 {
		at.Fail(`give one of get, head, post, put, patch and delete, as in {get: "/lamps/{id}"}`)
	}
	for method, path := range r.paths() {
		if err := openapi.CheckPath(path); err != nil {
			at.Key(strings.ToLower(method)).Fail("%v", err)
		}
	}
}

// Values implements [App].
func (o *OpenAPI) Values() []Value {
	var inDocument []Value
	if o.documentIsURL() {
		inDocument = urlValues(o.Document)
	}
	for i, v := range inDocument {
		inDocument[i].Where = "document" + strings.TrimPrefix(v.Where, "url")
	}
	return o.values(inDocument)
}

func (o *OpenAPI) documentIsURL() bool { return strings.Contains(o.Document, "://") }

// Check implements [config.Section].
func (o *OpenAPI) Check(at config.Position) {
	o.checkHTTP(at, "/")
	switch {
	case o.Document != "" && len(o.Routes) > 0:
		at.Fail("there is both a document and routes; keep one, or make two upstreams")
	case o.documentIsURL():
		config.ParseHTTPURL(o.Document, at.Key("document"))
	case o.Document != "":
		o.checkFile(at.Key("document"))
	case len(o.Routes) == 0 && !at.Key("document").Failed() && !at.Key("routes").Failed():
		at.Fail("give the app's OpenAPI document, as a file or a URL, or write its routes")
	}
	for _, name := range slices.Sorted(maps.Keys(o.Routes)) {
		route := o.Routes[name]
		route.check(name, at.Key("routes").Key(name))
	}
	o.checkSecrets(at, o.Values)
}

func (o *OpenAPI) checkFile(at config.Position) {
	if !filepath.IsAbs(o.Document) {
		o.Document = filepath.Join(at.Dir(), o.Document)
	}
	data, _ := o.readFile() // New reports a failure
	o.documentSum = sha256.Sum256(data)
}

func (o *OpenAPI) readFile() ([]byte, error) {
	file, err := os.Open(o.Document)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, openapi.MaxDocumentBytes+1))
}

// SameAccount reports whether other reaches the same app with the same credentials.
func (o *OpenAPI) SameAccount(other config.App) bool {
	twin, ok := other.(*OpenAPI)
	return ok && o.sameAccount(&twin.HTTP)
}

// New implements [App].
func (o *OpenAPI) New(env Env) (upstream.Upstream, error) {
	return o.connect(env, func(to Connection) (upstream.Upstream, error) { return o.newAdapter(env, to) })
}

// Report says what becomes of the operations. It fetches a document that has a URL.
func (o *OpenAPI) Report(ctx context.Context, env Env) (report openapi.Report, err error) {
	var adapter *openapi.App
	whole, err := o.connect(env, func(to Connection) (upstream.Upstream, error) {
		adapter, err = o.newAdapter(env, to)
		return adapter, err
	})
	if err != nil {
		return report, err
	}
	defer whole.Close()
	return adapter.Report(ctx)
}

func (o *OpenAPI) newAdapter(env Env, to Connection) (_ *openapi.App, err error) {
	options := openapi.Options{
		Name: env.Name, URL: to.URL, Socket: to.Socket, RootCAs: to.RootCAs, Filter: openapi.Filter(o.Operations),
		Credentials: to.Authorize, CredentialHeaders: o.HeaderNames(), CredentialQuery: o.QueryNames(),
		MessageBytes: env.MessageBytes, Version: env.Version, Mask: env.Mask, Log: env.Log,
	}
	for _, name := range slices.Sorted(maps.Keys(o.Routes)) {
		route := o.Routes[name]
		for method, path := range route.paths() {
			options.Routes = append(options.Routes, openapi.Route{Name: name, Method: method, Path: path, Description: route.Description})
		}
	}
	if o.documentIsURL() {
		options.DocumentURL = o.Document
	} else if o.Document != "" {
		options.Document, err = o.readFile()
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, errors.New("its document cannot be read (" + failed.Path + ": " + failed.Err.Error() + "). Give a file, or a URL that starts with http:// or https://")
	}
	return openapi.New(options)
}
