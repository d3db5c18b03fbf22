package openapi

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

// The rows are those of https://spec.openapis.org/oas/v3.1.1#style-examples
func TestEveryStyleOfParameter(t *testing.T) {
	values := []string{`"blue"`, `["a","b"]`, `{"R":1,"G":2}`}
	for declared, want := range map[string][3]string{
		"in: path":                                   {"/x/blue", "/x/a,b", "/x/R,1,G,2"},
		"in: path, explode: true":                    {"/x/blue", "/x/a,b", "/x/R=1,G=2"},
		"in: path, style: label":                     {"/x/.blue", "/x/.a,b", "/x/.R,1,G,2"},
		"in: path, style: label, explode: true":      {"/x/.blue", "/x/.a.b", "/x/.R=1.G=2"},
		"in: path, style: matrix":                    {"/x/;c=blue", "/x/;c=a,b", "/x/;c=R,1,G,2"},
		"in: path, style: matrix, explode: true":     {"/x/;c=blue", "/x/;c=a;c=b", "/x/;R=1;G=2"},
		"in: query":                                  {"/x?c=blue", "/x?c=a&c=b", "/x?R=1&G=2"},
		"in: query, explode: false":                  {"/x?c=blue", "/x?c=a,b", "/x?c=R,1,G,2"},
		"in: query, style: spaceDelimited":           {"/x?c=blue", "/x?c=a%20b", "/x?c=R%201%20G%202"},
		"in: query, style: pipeDelimited":            {"/x?c=blue", "/x?c=a%7Cb", "/x?c=R%7C1%7CG%7C2"},
		"in: query, style: deepObject":               {"/x?c=blue", "/x?c%5B0%5D=a&c%5B1%5D=b", "/x?c%5BR%5D=1&c%5BG%5D=2"},
		"in: query, content: {application/json: {}}": {"/x?c=%22blue%22", "/x?c=%5B%22a%22%2C%22b%22%5D", "/x?c=%7B%22R%22%3A1%2C%22G%22%3A2%7D"},
		"in: header":                                 {"/xblue", "/xa,b", "/xR,1,G,2"},
		"in: header, explode: true":                  {"/xblue", "/xa,b", "/xR=1,G=2"},
		"in: cookie":                                 {"/xc=blue", "/xc=a; c=b", "/xR=1; G=2"},
	} {
		path := "/x"
		if strings.Contains(declared, "path") {
			path = "/x/{c}"
		}
		f := start(t, v3(fmt.Sprintf(`"%s": {get: {operationId: op, parameters: [{name: c, %s, schema: {}}]}}`, path, declared)))
		for i, value := range values {
			r := f.sent("op", `{"c":`+value+`}`)
			equal(t, declared, r.RequestURI+r.Header.Get("C")+r.Header.Get("Cookie"), want[i])
		}
	}
}

func TestAllowReservedStillKeepsAValueInItsPlace(t *testing.T) {
	f := start(t, v3(`/x: {get: {operationId: op, parameters: [{name: c, in: query, allowReserved: true, schema: {}}]}}`))
	equal(t, "query", f.sent("op", `{"c":"a/b:c,d&key=1;#%2F"}`).URL.RawQuery, "c=a/b:c,d%26key%3D1%3B%23%252F")
}

func TestSwaggersCollectionFormats(t *testing.T) {
	for format, want := range map[string]string{"": "c=a,b%2Cc", "csv": "c=a,b%2Cc", "ssv": "c=a%20b%2Cc", "tsv": "c=a%09b%2Cc", "pipes": "c=a%7Cb%2Cc", "multi": "c=a&c=b%2Cc"} {
		f := start(t, v2(`/x: {get: {operationId: op, parameters: [{name: c, in: query, type: array, items: {type: string}, collectionFormat: "`+format+`"}]}}`))
		equal(t, format, f.sent("op", `{"c":["a","b,c"]}`).URL.RawQuery, want)
	}
}

func TestValuesArriveAsTheyWereMeant(t *testing.T) {
	f := start(t, v3(`"/x/{id}": {get: {operationId: op, parameters: [{name: q, in: query, schema: {nullable: true, default: 5}}, {name: id, in: path, schema: {}}]}}`))
	for arguments, want := range map[string]string{
		`{"id":21000000}`:                    "/x/21000000",
		`{"id":2.1e7,"q":1E-3}`:              "/x/21000000?q=0.001",
		`{"id":9007199254740993,"q":1.10}`:   "/x/9007199254740993?q=1.10",
		`{"id":7.0,"q":null}`:                "/x/7",
		`{"id":0,"q":false}`:                 "/x/0?q=false",
		`{"id":"1e3","q":""}`:                "/x/1e3?q=",
		`{"id":"é 😀","q":[]}`:                "/x/%C3%A9%20%F0%9F%98%80",
		`{"id":"a?x=1#f","q":"a&b=c+d#%41"}`: "/x/a%3Fx%3D1%23f?q=a%26b%3Dc%2Bd%23%2541",
		`{"id":"a/%41"}`:                     "/x/a%2F%2541",
		`{"id":"//other.example/{id}"}`:      "/x/%2F%2Fother.example%2F%7Bid%7D",
	} {
		equal(t, arguments, f.sent("op", arguments).RequestURI, want)
	}
}

func TestRequestsGoBelowTheURLWhateverTheDocumentSays(t *testing.T) {
	document := v3(`/health: {servers: [{url: "http://127.0.0.1:1"}], get: {operationId: a}}, "health/": {get: {operationId: b}},
		"//127.0.0.1:1/x": {get: {operationId: c}}, "/v?beta=true&raw#Action": {get: {operationId: d}}, "/jobs/{+id}:cancel": {get: {operationId: e}}`,
		`servers: [{url: "http://127.0.0.1:1/v9"}]`)
	for _, base := range []string{"", "/", "/api", "/api/"} {
		f := start(t, document, func(o *Options) { o.URL += base })
		base = strings.TrimSuffix(base, "/")
		for tool, want := range map[string]string{"a": "/health", "b": "/health/", "c": "/127.0.0.1:1/x", "d": "/v?beta=true&raw"} {
			equal(t, tool, f.sent(tool, "{}").RequestURI, base+want)
		}
		equal(t, "e", f.sent("e", `{"id":1}`).RequestURI, base+"/jobs/1:cancel")
	}
}

func TestNoArgumentReachesAnotherPath(t *testing.T) {
	f := start(t, v3(`"/users/{id}": {get: {operationId: user}}, /users/export/: {get: {operationId: export}}, /users/new: {post: {}},
		"/users/{id}/keys": {get: {operationId: keys}}, /admin: {get: {operationId: admin}}, "/{a}/{b}/c": {get: {operationId: wide}},
		"/users/{id}.{as}": {get: {operationId: as, parameters: [{name: as, in: path, schema: {enum: [csv]}}]}}, "/two/{a}{b}": {get: {operationId: two}}`),
		func(o *Options) { o.URL, o.Filter.Deny = o.URL+"/api", []string{"export", "keys", "admin"} })
	for id, words := range map[string]string{
		"": "cannot be empty", "export": "another operation", "EXPORT": "another operation", "export/": "another operation", "export.json": "another operation",
		"1/keys": "another operation", "1/keys.json": "another operation", "1.csv": "another operation",
	} {
		f.refuses("user", `{"id":"`+id+`"}`, words)
	}
	for _, id := range []string{"exports", "new", "v1.2", "feature/x", "..."} {
		equal(t, id, f.sent("user", `{"id":"`+id+`"}`).RequestURI, "/api/users/"+url.PathEscape(id))
	}
	equal(t, "the more specific one", f.sent("as", `{"id":1,"as":"csv"}`).RequestURI, "/api/users/1.csv")
}

func TestNoArgumentSetsACredentialOrAHopsHeader(t *testing.T) {
	var declared []string
	for _, name := range []string{"Authorization", "host", "Cookie", "Transfer-Encoding", "Connection", "X_Forwarded_For", "X-HTTP-Method-Override", "X-Original-URL", "X-Own", "x-scheme", "X-Trace"} {
		declared = append(declared, `{name: `+name+`, in: header, required: true, schema: {type: string}}`)
	}
	f := start(t, v3(`/x: {get: {operationId: op, parameters: [`+strings.Join(declared, ",")+`, {name: Key, in: query}, {name: sid, in: cookie},
		{name: owner, in: query}, {name: note, in: cookie}, {name: more, in: query, schema: {type: object}}]}}`,
		`components: {securitySchemes: {a: {type: apiKey, in: header, name: X-Scheme}, b: {type: apiKey, in: cookie, name: sid}, c: {type: apiKey, in: query, name: sudo}}}`),
		func(o *Options) {
			o.URL, o.CredentialHeaders, o.CredentialQuery = o.URL+"?tenant=1", []string{"X-Own"}, []string{"key"}
		})
	var names []string
	for _, property := range f.tools()["op"].Object("inputSchema").Object("properties") {
		names = append(names, property.Name())
	}
	equal(t, "arguments", strings.Join(names, " "), "X-Trace owner note more")
	if f.fits("op", `{}`) == nil || f.fits("op", `{"X-Trace":"1","Authorization":"x"}`) == nil {
		t.Error("a required header may be left out, or an unknown argument given")
	}
	for _, key := range []string{"key", "KEY", "key[]", "sudo", "tenant", "access_token", "access.token", "_method", "owner"} {
		f.refuses("op", `{"X-Trace":"1","more":{"`+key+`":"x"}}`, "cannot have the key")
	}
	f.refuses("op", `{"X-Trace":"1\r\nHost: x"}`, "line break")
	r := f.sent("op", `{"X-Trace":"1","note":"a; sid=2","more":{"a&key":"x"}}`)
	equal(t, "the allowed twin", r.RequestURI+" "+r.Header.Get("X-Trace")+" "+r.Header.Get("Cookie"), "/x?a%26key=x&tenant=1 1 note=a%3B%20sid%3D2")
}

func TestArgumentsHaveNamesThatClientsTake(t *testing.T) {
	long := strings.Repeat("n", 70)
	f := start(t, v3(`"/users/{id}": {parameters: [{name: id, in: header}, {name: page, in: query, required: true}], put: {operationId: op,
		parameters: [{name: id, in: path}, {name: body, in: query}, {name: "StartTime<", in: query}, {name: "StartTime>", in: query}, {name: StartTime, in: query}, {name: page, in: query},
			{name: "tags[]", in: query}, {name: tags, in: query}, {name: ID, in: query}, {name: $top, in: query}, {name: 名, in: query}, {name: `+long+`, in: query}],
		requestBody: {content: {application/json: {schema: {properties: {id: {type: integer}}}}}}}}`))
	arguments := `{"id":1,"header_id":2,"query_body":3,"StartTime_lt":4,"StartTime_gt":5,"StartTime":6,"query_tags":7,"tags":8,"query_ID":9,"top":10,"` +
		withHash("query_", "query 名") + `":11,"` + withHash("query_"+long, "query "+long) + `":12,"body":{"id":13}}`
	r := f.sent("op", arguments)
	equal(t, "request", r.RequestURI+" "+r.Header.Get("Id")+" "+r.body,
		"/users/1?body=3&StartTime%3C=4&StartTime%3E=5&StartTime=6&tags%5B%5D=7&tags=8&ID=9&%24top=10&%E5%90%8D=11&"+long+`=12 2 {"id":13}`)
	for _, property := range f.tools()["op"].Object("inputSchema").Object("properties") {
		if name := property.Name(); len(name) > maxName || notInArgument.MatchString(name) {
			t.Errorf("clients refuse the key %q", name)
		}
	}
}

func TestRoutesWrittenByHand(t *testing.T) {
	f := start(t, "", func(o *Options) {
		o.Routes = []Route{
			{Name: "state", Method: "GET", Path: "/states/{entity}", Description: "One lamp's state."}, {Name: "twin", Method: "GET", Path: "/states/{entity}"},
			{Name: "find", Method: "GET", Path: "/find?kind=lamp&q={text}{&limit,page}"}, {Name: "set", Method: "POST", Path: "/states/{entity}"},
		}
	})
	equal(t, "description", f.tools()["state"].String("description"), "One lamp's state.\nGET /states/{entity}")
	equal(t, "state", f.sent("state", `{"entity":"a.b"}`).RequestURI, f.sent("twin", `{"entity":"a.b"}`).RequestURI)
	equal(t, "find", f.sent("find", `{"text":"a b","page":2}`).RequestURI, "/find?kind=lamp&page=2&q=a%20b")
	r := f.sent("set", `{"entity":"a","body":{"on":true}}`)
	equal(t, "set", r.Method+" "+r.Header.Get("Content-Type")+" "+r.body, `POST application/json {"on":true}`)
	if f.fits("find", `{}`) == nil {
		t.Error("a placeholder in the query is not required")
	}
}

func TestNoPathValueHasADotSegment(t *testing.T) {
	f := start(t, v3(`"/a/b/{id}": {get: {operationId: op}}, "/two/{a}{b}": {get: {operationId: two}},
		"/list/{id}": {get: {operationId: label, parameters: [{name: id, in: path, style: label, schema: {}}]}}`))
	const words = `can be "." or ".."`
	for _, id := range []string{".", "..", "../unlisted", "../../../x", "x/..", "x/../y", "./x", "x/./y", `..\x`, `x\..`, `x/..\y`, "..;a/x", "%2e%2E", "..%2Fx", "100%/.%2e%5cx"} {
		f.refuses("op", fmt.Sprintf(`{"id":%q}`, id), words)
	}
	f.refuses("two", `{"a":".","b":"."}`, words)
	f.refuses("two", `{"a":"x/.","b":"./y"}`, words)
	f.refuses("label", `{"id":"./x"}`, words)
	for _, id := range []string{"docs/README.md", ".github/workflows/ci.yml", "a/.env", "v1..v2", "main...topic", "a../..b", "...", "x.", "/", "/etc/", `dir\file.txt`, "group%2Fproject"} {
		equal(t, id, f.sent("op", fmt.Sprintf(`{"id":%q}`, id)).RequestURI, "/a/b/"+url.PathEscape(id))
	}
}
