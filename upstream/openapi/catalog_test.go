package openapi

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

func (f *fixture) names() string { return strings.Join(slices.Sorted(maps.Keys(f.tools())), " ") }

func TestEveryOperationHasAToolOfItsOwn(t *testing.T) {
	long := strings.Repeat("list", 20)
	f := start(t, v3(`/a: {get: {operationId: `+long+`A}, put: {operationId: `+long+`B}, post: {operationId: twin}, patch: {operationId: twin}},
		"/b/{id}": {get: {}, put: {operationId: repos/get}, post: {operationId: x_y}, patch: {operationId: x.y}, delete: {operationId: 削除}}`))
	reached := map[string]bool{}
	for name, tool := range f.tools() {
		if len(name) > maxName || notInToolName.MatchString(name) {
			t.Errorf("clients refuse the name %q", name)
		}
		route := tool.Object("_meta").Object(upstream.HTTPKey)
		r := f.sent(name, map[string]string{"/a": "{}", "/b/{id}": `{"id":1}`}[route.String("path")])
		equal(t, name, r.Method, route.String("method"))
		reached[r.Method+r.RequestURI] = true
	}
	equal(t, "operations reached", len(reached), 9)
	contains(t, f.names()+" ", "get_b_id ", "repos_get ", " x_y ", "delete_b_id ")
}

func TestAnnotationsFollowTheMethod(t *testing.T) {
	for name, tool := range start(t, v3(`/x: {get: {}, head: {}, post: {}, put: {}, patch: {}, options: {}, delete: {}}`)).tools() {
		hints := tool.Object("annotations")
		equal(t, name, fmt.Sprint(hints.True("readOnlyHint"), hints.True("destructiveHint")), fmt.Sprint(name == "get_x" || name == "head_x", name == "delete_x"))
	}
}

func TestOperationsAreChosenByNameTagAndPath(t *testing.T) {
	document := v3(`/issues: {get: {operationId: issueList}, delete: {operationId: issueDeleteAll}},
		/repos: {get: {operationId: repos/list, tags: [Repository]}, delete: {operationId: deleteRepo, tags: [Repository]}}, /admin: {get: {operationId: admin, tags: [issue]}}`)
	for want, filter := range map[string]Filter{
		"issueList repos_list":       {Allow: []string{"issue*", "tag:repository"}, Deny: []string{"*Delete*"}},
		"admin issueList repos_list": {Deny: []string{"DELETE /*"}},
		"repos_list":                 {Allow: []string{"repos/list"}},
		"issueDeleteAll issueList":   {Allow: []string{"*issue*"}},
	} {
		equal(t, fmt.Sprint(filter), start(t, document, func(o *Options) { o.Filter = filter }).names(), want)
	}
	report, _ := start(t, document, func(o *Options) { o.Filter = Filter{Allow: []string{"admin", "isue*"}} }).Report(t.Context())
	equal(t, "report", fmt.Sprint(report.Tools, report.Excluded, report.Unmatched), "1 4 [isue*]")
	for want, filter := range map[string]Filter{"guards nothing": {Deny: []string{"deleteRepos"}}, "leaves none of its 5": {Allow: []string{"x*"}}} {
		_, err := New(Options{URL: "http://127.0.0.1:1", Document: []byte(document), Filter: filter})
		contains(t, fmt.Sprint(err), want)
	}
}

func TestAFlawedDocumentLoadsAndNoReferenceLeavesIt(t *testing.T) {
	var asked atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked.Store(true) }))
	defer other.Close()
	f := start(t, v3(`x-note: 1, /gone: {$ref: "other.yaml"}, /null: null, /good: {get: {operationId: good, parameters: null, responses: {200: {$ref: "#/no"}}}, put: 7, trace: {}},
		/a: {get: {operationId: remote, parameters: [{$ref: "`+other.URL+`/p.json"}]}, put: {operationId: circle, requestBody: {$ref: "#/c"}},
			post: {operationId: vague, requestBody: {content: {application/json: {schema: {$ref: "`+other.URL+`/s.json"}}}}},
			patch: {operationId: nameless, parameters: [{in: query}]}, delete: {operationId: nowhere, parameters: [{name: a, in: air, required: true}]}},
		"/../up": {get: {operationId: up}}, "/%2e%2e/up": {get: {operationId: hidden}}, "/{open": {get: {operationId: brace}}`, `c: {$ref: "#/c"}`))
	equal(t, "tools", f.names(), "good vague")
	report, _ := f.Report(t.Context())
	contains(t, fmt.Sprint(report.LeftOut), "all at /gone the reference", "put_good (PUT /good) the document has no object", "TRACE would", "remote (GET /a) the reference", "leads outside the document",
		`circle (PUT /a) the reference "#/c" leads nowhere`, "nameless (PATCH /a) one of", `"a" cannot be sent in "air"`, "up (GET /../up) its path has", "hidden (GET", "brace (GET")
	contains(t, fmt.Sprint(report.Unclear), "vague (POST /a)", "leads outside the document")
	equal(t, "vague", f.sent("vague", `{"body":{"a":1}}`).body, `{"a":1}`)
	equal(t, "a reference was followed", asked.Load(), false)
}

func TestDocumentsAsPeopleSaveThem(t *testing.T) {
	const json = `{"openapi":"3.1.0","paths":{"\/x":{"get":{"operationId":"op","summary":"\ud83d\ude00"}}}}`
	const yaml = "---\nopenapi: 3.1\nbase: &base\n  summary: 😀\npaths:\n  /x:\n    GET:\n      <<: *base\n      operationId: old\n      operationId: op\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(`{"swagger":"2.0","paths":{"/x":{"get":{"operationId":"op","summary":"\U0001F600"}}}}`, ""), "\x00") + "\x00"
	for _, document := range []string{json, "\ufeff\r\n\t" + json, yaml, "\ufeff" + strings.ReplaceAll(yaml, "\n", "\r\n"), utf16} {
		equal(t, document, start(t, document).tools()["op"].String("description"), "😀\nGET /x")
	}
}

func TestAnUnusableDocumentIsExplained(t *testing.T) {
	for document, want := range map[string]string{
		"": "it is empty", "<!DOCTYPE html><p>a: b: c": "it is a web page", "{\n\"openapi\": \"3.0.0\",\n\"paths\": {": "near line 3", "a: [": "neither JSON nor YAML",
		`{"info":{}}`: "no `openapi` or `swagger` key", "openapi: 3.1.0": "no operations", v3(`/x: {trace: {}}`): "none of its operations can be used",
	} {
		_, err := New(Options{URL: "http://127.0.0.1:1", Document: []byte(document)})
		contains(t, fmt.Sprint(err), want)
	}
}

func TestADocumentIsFetchedOnceTheAppIsUpAndAgainLater(t *testing.T) {
	f := start(t, "", func(o *Options) { o.DocumentURL = o.URL + "/openapi.json" })
	equal(t, "requests before the first use", len(f.arrivals()), 0)
	f.answersWith(404, "", "")
	_, err := f.send(wire.ListTools, "{}")
	if _, unfetched := errors.AsType[FetchError](err); !unfetched || !errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("got %v", err)
	}
	contains(t, fmt.Sprint(err), "HTTP 404. Check the URL under document")

	age := func() {
		old := *f.source.current.Load()
		old.checked = time.Time{}
		f.source.current.Store(&old)
	}
	f.answersWith(200, "", v3(`/x: {get: {operationId: first}}`))
	equal(t, "once it is up", f.names(), "first")
	f.answersWith(200, "", v3(`/x: {get: {operationId: second}}`))
	equal(t, "while it is fresh", f.names(), "first")
	age()
	equal(t, "later", f.names(), "second")
	age()
	f.answersWith(200, "", "broken")
	equal(t, "when the new one is broken", f.names(), "second")
}

func TestADocumentFromElsewhereGetsNoCredentials(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, v3(`/x: {get: {}}`)) }))
	defer other.Close()
	f := start(t, "", func(o *Options) {
		o.DocumentURL = other.URL
		o.Credentials = func(http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, errors.New("the credentials were asked for") })
		}
	})
	equal(t, "tools", f.names(), "get_x")
}

func TestRecognize(t *testing.T) {
	got, ok := Recognize([]byte(v3(`/x: {get: {}, put: {}}`, `info: {title: Shop, version: 1.10}`, `servers: [{url: "https://{host}/{v}/", variables: {host: {default: a.example}, v: {default: v2}}}]`,
		`components: {securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}}`)))
	equal(t, "summary", fmt.Sprint(got, ok), fmt.Sprint(Summary{Title: "Shop", Version: "1.10", BasePath: "/v2", Operations: 2, Header: "X-Key"}, true))
	_, ok = Recognize([]byte(`{"jsonrpc":"2.0"}`))
	equal(t, "something else", ok, false)
}

func TestAMissingBasePathIsPointedOut(t *testing.T) {
	f := start(t, v2(`/x: {get: {}}`, "basePath: /api/v1"))
	f.answersWith(404, "", "")
	contains(t, textIn(f.call("get_x", "{}")), "below /api/v1")
}

func FuzzDocument(f *testing.F) {
	f.Add(readAndWrite)
	f.Add(v2(`"/a/{b}.{c}?d={e}{&f}": {post: {parameters: [{name: g, in: formData, type: file}, {$ref: "#/p/0"}]}}`, `p: [{name: b, in: path, type: integer, enum: [1, "2"]}]`))
	f.Add(withBody(`application/xml: {schema: {$ref: "#/s"}}`, `s: &s {allOf: [{$ref: "#/s"}, {oneOf: [{items: *s}, {pattern: "^a$"}]}], nullable: true}`))
	f.Add(`{"openapi":"3.1.0","paths":{"/x":{"get":{"parameters":[{"name":"a","in":"query","schema":{"type":["string","null"],"const":1e400}}]}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		document, err := parseDocument([]byte(text))
		if err != nil {
			return
		}
		base := &url.URL{Scheme: "http", Host: "app.example", Path: "/api"}
		tools, err := newCatalog(document, base, &Options{})
		if err != nil {
			return
		}
		for _, raw := range wire.Elements(tools.list) {
			tool, arguments := wire.ObjectOf(raw), wire.Object{}
			compile(t, tool.Get("inputSchema"))
			for _, property := range tool.Object("inputSchema").Object("properties") {
				arguments = arguments.With(property.Name(), []byte(`{"a":["/..",1]}`))
			}
			request, err := tools.request(t.Context(), base, tools.byName[tool.String("name")], arguments)
			if err == nil && !strings.HasPrefix(request.URL.String(), base.String()+"/") {
				t.Errorf("a request for %s", request.URL)
			}
		}
	})
}
