package openapi

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

const (
	maxName       = 64 // of a tool or an argument, as the models' APIs allow
	maxOperations = 50_000
	maxListBytes  = 48 << 20
)

// Report says what became of a document's operations.
type Report struct {
	Tools    int
	Excluded int // by the filter
	LeftOut  []Remark
	Unclear  []Remark // these are tools, but a part of their arguments is not described
	// Unmatched lists the filter's patterns that fit no operation.
	Unmatched []string
	// BasePathAdvice is set if the URL seems to lack the path that the document puts before its own.
	BasePathAdvice string
}

// Remark is about one operation.
type Remark struct{ Operation, Reason string }

// catalog is the tools of one document. It never changes, and holds nothing of the document's tree.
type catalog struct {
	list     []byte
	byName   map[string]*operation
	byMethod map[string][]*operation // also those that are no tools
	reserved reserved
	report   Report
}

func newCatalog(document *tree.Node, base *url.URL, options *Options) (*catalog, error) {
	c := &catalog{byName: map[string]*operation{}, byMethod: map[string][]*operation{}, reserved: reservedNames(document, base, options)}
	entries := c.entriesOf(document)
	if len(entries) > maxOperations {
		return nil, fmt.Errorf("its document has over %d operations. Cut it down to those that you need", maxOperations)
	}
	name(entries)
	filter := options.Filter.compile()
	var definitions [][]byte
	size := 0
	for _, e := range entries {
		op, err := e.read(c.reserved)
		c.byMethod[e.method] = append(c.byMethod[e.method], op)
		if !filter.keeps(e) {
			c.report.Excluded++
			continue
		}
		var definition []byte
		if err == nil {
			definition, err = e.define(op)
		}
		if err != nil {
			c.report.LeftOut = append(c.report.LeftOut, Remark{e.String(), err.Error()})
			continue
		}
		if e.unclear != nil {
			c.report.Unclear = append(c.report.Unclear, Remark{e.String(), e.unclear.Error()})
		}
		c.byName[e.name], definitions = op, append(definitions, definition)
		if size += len(definition); size > maxListBytes {
			return nil, fmt.Errorf("its tools take over %d MiB. Choose some with operations.allow", maxListBytes>>20)
		}
	}
	c.list, c.report.Tools = wire.Array(definitions), len(definitions)
	if path := basePath(document); path != "" && strings.Trim(base.Path, "/") == "" {
		c.report.BasePathAdvice = fmt.Sprintf("The document puts its paths below %.200s, but the upstream's url does not end in that.", path)
	}
	var err error
	c.report.Unmatched, err = filter.unmatched()
	return c, cmp.Or(err, c.report.emptiness())
}

func (r *Report) emptiness() error {
	switch {
	case r.Tools > 0:
		return nil
	case len(r.LeftOut) > 0:
		return fmt.Errorf("none of its operations can be used. %s: %s", r.LeftOut[0].Operation, r.LeftOut[0].Reason)
	case r.Excluded > 0:
		return fmt.Errorf("`operations` leaves none of its %d operations. Check allow and deny", r.Excluded)
	}
	return errors.New("its document has no operations under `paths`. Give the app's whole document")
}

var methods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions, http.MethodTrace, "QUERY",
}

func (c *catalog) entriesOf(document *tree.Node) (entries []*entry) {
	for path, written := range document.Get("paths").Members() {
		if strings.HasPrefix(path, "x-") {
			continue
		}
		item, err := document.Resolve(written)
		if err != nil {
			c.report.LeftOut = append(c.report.LeftOut, Remark{"all at " + path, err.Error()})
		}
		for key, node := range item.Members() {
			if method := strings.ToUpper(key); slices.Contains(methods, method) {
				entries = append(entries, &entry{document: document, item: item, node: node, method: method, path: path, id: node.Get("operationId").Text()})
			}
		}
	}
	return entries
}

var notInToolName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// name gives each operation a name that depends neither on their order nor on the filter,
// so that a rule about a name never comes to mean another operation.
func name(entries []*entry) {
	uses, exactUses := map[string]int{}, map[string]int{}
	for _, e := range entries {
		if e.name = e.id; notInToolName.MatchString(e.id) {
			e.name = strings.Trim(notInToolName.ReplaceAllString(e.id, "_"), "_")
		}
		if e.name == "" {
			e.name = strings.Trim(notInToolName.ReplaceAllString(strings.ToLower(e.method)+" "+e.path, "_"), "_")
		}
		uses[e.name]++
		exactUses[e.id]++
	}
	for _, e := range entries {
		if len(e.name) > maxName || uses[e.name] > 1 && (e.name != e.id || exactUses[e.id] > 1) {
			e.name = withHash(e.name, e.method+" "+e.path)
		}
	}
}

func withHash(name, of string) string {
	sum := sha256.Sum256([]byte(of))
	suffix := fmt.Sprintf("_%x", sum[:4])
	return name[:min(len(name), maxName-len(suffix))] + suffix
}

// basePath is what a document puts between the host and its paths, without a slash at the end.
func basePath(document *tree.Node) string {
	path := document.Get("basePath").Text()
	if servers := document.Get("servers").Items(); len(servers) > 0 {
		address := servers[0].Get("url").Text()
		for name, variable := range servers[0].Get("variables").Members() {
			address = strings.ReplaceAll(address, "{"+name+"}", variable.Get("default").Text())
		}
		if u, err := url.Parse(address); err == nil && strings.HasPrefix(u.Path, "/") {
			path = u.EscapedPath()
		}
	}
	if path = strings.Trim(path, "/"); path == "" {
		return ""
	}
	return "/" + path
}

// Summary is what [Recognize] tells of a document.
type Summary struct {
	Title, Version string
	BasePath       string // such as /api/v1, or empty
	Operations     int
	// The header in which the app takes a credential, if the document names one, and what goes before it, such as "Bearer ".
	Header, HeaderPrefix string
}

// Recognize reports whether data is a Swagger 2.0 or OpenAPI 3 document.
func Recognize(data []byte) (Summary, bool) {
	document, err := parseDocument(data)
	if err != nil {
		return Summary{}, false
	}
	s := Summary{
		Title: document.Get("info", "title").Text(), Version: document.Get("info", "version").Text(),
		BasePath: basePath(document), Operations: len(new(catalog).entriesOf(document)),
	}
	for _, scheme := range securitySchemes(document) {
		switch kind, name := scheme.Get("type").Text(), scheme.Get("name").Text(); {
		case kind == "oauth2", kind == "openIdConnect", strings.EqualFold(scheme.Get("scheme").Text(), "bearer"), strings.EqualFold(name, "Authorization"):
			s.Header, s.HeaderPrefix = "Authorization", "Bearer "
		case s.Header == "" && scheme.Get("in").Text() == inHeader:
			s.Header = name
		}
	}
	return s, true
}
