package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/openapi/internal/schema"
	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

const (
	bodyArgument = "body"
	// Some of OpenAI's APIs refuse a tool whose description has over 1,024 characters.
	maxSummary, maxDescription = 200, 600
)

// operation is all that is needed to make a call into a request.
type operation struct {
	method string
	template
	parameters    []parameter
	body          *body // nil if it takes none
	accept        string
	answerHeaders []string // those that the document describes
}

func (op *operation) reads() bool { return op.method == http.MethodGet || op.method == http.MethodHead }

// entry is an operation as its document has it.
type entry struct {
	document, item, node *tree.Node
	method, path         string
	id, name             string

	written []*tree.Node // for each of the operation's parameters; nil for one that only the path names
	payload payload
	unclear error
}

func (e *entry) String() string {
	path, _, _ := strings.Cut(e.path, "#")
	return fmt.Sprintf("%s (%s %.200s)", e.name, e.method, path)
}

// read returns an operation even with an error, so that no other tool can reach its path.
func (e *entry) read(reserved reserved) (op *operation, err error) {
	op = &operation{method: e.method}
	if op.template, err = parseTemplate(e.path); err != nil {
		return op, err
	}
	switch {
	case e.node.Kind() != tree.Map:
		return op, errors.New("the document has no object for it")
	case e.node.Get("$ref") != nil:
		return op, tree.BrokenReference(e.node.Get("$ref").Text())
	case e.method == http.MethodTrace:
		return op, errors.New("TRACE would hand back the app's credentials")
	}
	declared, err := e.declaredParameters()
	if err != nil {
		return op, err
	}
	if err := e.readParameters(op, declared, reserved); err != nil {
		return op, err
	}
	e.readResponses(op)
	if e.payload, err = e.readPayload(declared); e.payload.mediaType != "" {
		op.body = &body{mediaType: e.payload.mediaType}
	}
	nameArguments(op)
	return op, err
}

// readResponses asks for JSON where there is a choice.
func (e *entry) readResponses(op *operation) {
	offered := cmp.Or(e.node.Get("produces"), e.document.Get("produces")).Texts()
	for status, written := range e.node.Get("responses").Members() {
		if !strings.HasPrefix(status, "2") {
			continue
		}
		response, _ := e.document.Resolve(written) // an answer is passed on whatever the document says of it
		for mediaType := range response.Get("content").Members() {
			offered = append(offered, mediaType)
		}
		for name := range response.Get("headers").Members() {
			op.answerHeaders = append(op.answerHeaders, http.CanonicalHeaderKey(name))
		}
	}
	offered = slices.DeleteFunc(offered, func(mediaType string) bool { return !isMediaType(mediaType) })
	preferred := jsonType
	if len(offered) > 0 && !slices.Contains(offered, jsonType) {
		preferred = offered[max(0, slices.IndexFunc(offered, isJSON))]
	}
	// Rails takes a list that has */* for a browser's, and answers with HTML.
	if op.accept = preferred; !slices.ContainsFunc(offered, isJSON) && len(offered) > 0 && preferred != "*/*" {
		op.accept += ", */*;q=0.8"
	} else if len(offered) == 0 {
		op.accept += ", text/*;q=0.8, image/*;q=0.8, application/*;q=0.8"
	}
}

var notInArgument = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// nameArguments lets the names that need no change choose first. They differ in more than
// letter case, since the proxy refuses arguments that do not.
func nameArguments(op *operation) {
	taken := map[string]bool{bodyArgument: op.body != nil}
	take := func(name string) bool {
		free := name != "" && len(name) <= maxName && !taken[strings.ToLower(name)]
		taken[strings.ToLower(name)] = true
		return free
	}
	var waiting []*parameter
	for i := range op.parameters {
		p := &op.parameters[i]
		if p.argument = cmp.Or(p.argument, p.name); notInArgument.MatchString(p.argument) || !take(p.argument) {
			waiting = append(waiting, p)
		}
	}
	for _, p := range waiting {
		plain := strings.Trim(notInArgument.ReplaceAllString(comparisons.Replace(p.argument), "_"), "_")
		switch {
		case take(plain):
			p.argument = plain
		case plain != "" && take(p.in+"_"+plain):
			p.argument = p.in + "_" + plain
		default:
			p.argument = withHash(p.in+"_"+plain, p.in+" "+p.name)
		}
	}
}

// comparisons keep apart the likes of Twilio's StartTime, StartTime< and StartTime>.
var comparisons = strings.NewReplacer("<=", "_lte_", ">=", "_gte_", "<", "_lt_", ">", "_gt_", "!", "_not_")

// define returns the operation's tool, and completes its body from the same schema.
func (e *entry) define(op *operation) ([]byte, error) {
	var bodySchema *schema.Schema
	input, broken := schema.Fit(e.document, func(c *schema.Converter) *schema.Schema {
		var properties []schema.Property
		var required []string
		add := func(name string, s *schema.Schema, needed bool) {
			if properties = append(properties, schema.Property{Name: name, Schema: s}); needed {
				required = append(required, name)
			}
		}
		for i, p := range op.parameters {
			add(p.argument, p.schema(c, e.written[i]), p.required)
		}
		if op.body != nil {
			bodySchema = e.payload.convert(c)
			add(bodyArgument, bodySchema, e.payload.required)
		}
		return schema.Object(properties, required)
	})
	if e.unclear = cmp.Or(e.unclear, broken); input == nil {
		return nil, fmt.Errorf("its arguments take over %d MiB to describe", schema.MaxBytes>>20)
	}
	if op.body != nil {
		op.body.complete(&e.payload, bodySchema)
	}
	annotations := wire.Object{}.With("readOnlyHint", jsonBool(op.reads())).With("destructiveHint", jsonBool(op.method == http.MethodDelete))
	route := wire.Object{}.With("method", wire.Quote(op.method)).With("path", wire.Quote(op.text))
	tool := wire.Object{}.With("name", wire.Quote(e.name)).With("description", wire.Quote(e.describe(op))).
		With("inputSchema", input.JSON()).WithObject("annotations", annotations)
	return wire.WithMeta(tool, upstream.HTTPKey, route.Bytes()).Bytes(), nil
}

func (e *entry) describe(op *operation) string {
	summary := strings.TrimSpace(cmp.Or(e.node.Get("summary").Text(), e.item.Get("summary").Text()))
	description := strings.TrimSpace(e.node.Get("description").Text())
	var lines []string
	switch {
	case summary != "" && description != "" && !strings.HasPrefix(description, summary):
		lines = []string{schema.Shorten(summary, maxSummary), schema.Shorten(description, maxDescription)}
	case summary != "" || description != "":
		lines = []string{schema.Shorten(cmp.Or(description, summary), maxSummary+maxDescription)}
	}
	if e.node.Get("deprecated").True() {
		lines = append(lines, "Deprecated.")
	}
	return strings.Join(append(lines, op.method+" "+schema.Shorten(op.text, maxSummary)), "\n")
}

func jsonBool(value bool) []byte { return fmt.Append(nil, value) }
