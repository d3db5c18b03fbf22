package policy

import (
	"encoding/binary"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/postern-mcp/postern/internal/wire"
)

// document is the input of any stage, still as Go values.
type document struct {
	RequestInput
	path, host, origin string
	site               string
	kind, issuer       string
	client             Client
	requested          bool
	unaccepted         []string
	adminGroups        []string
	item, result       json.RawMessage
	members            wire.Object // of result, or nil
	inbound            *InboundInput

	clock func() time.Time
	now   time.Time // read once, and only if a rule asks
	key   []byte    // scratch space for the cache
}

func (in *HTTPInput) document() document {
	return document{
		RequestInput: RequestInput{Method: in.Method, Address: in.Address},
		path:         in.Path, host: in.Host, origin: in.Origin, site: in.Site,
	}
}

func (in *LoginInput) document() document {
	return document{RequestInput: RequestInput{Address: in.Address, Caller: in.Caller}, kind: in.Kind, issuer: in.Issuer, client: in.Client, adminGroups: in.AdminGroups}
}

func (in *RequestInput) document() document { return document{RequestInput: *in} }

func (in *ListInput) document() document {
	return document{
		RequestInput: RequestInput{Action: in.Action, Tool: in.Tool, Upstream: in.Upstream, Caller: in.Caller},
		kind:         in.Kind, item: in.Item, requested: in.Requested,
	}
}

func (in *ResponseInput) document() document {
	return document{RequestInput: in.RequestInput, kind: in.Kind, result: in.Result, members: in.Members, unaccepted: in.Unaccepted}
}

func (in *InboundInput) document() document { return document{inbound: in} }

func (d *document) time() time.Time {
	if d.now.IsZero() {
		d.now = d.clock()
	}
	return d.now
}

// field is the unit in which the input is converted for Rego, and in which the
// cache notes what a rule has read.
type field struct {
	name  string // the path, with dots
	path  []*ast.Term
	value func(*document) (*ast.Term, error)
	// appendKey appends bytes that are equal only for equal values. It is nil
	// for a field that is large, secret or never the same twice, and then a
	// decision that reads the field is not cached.
	appendKey func([]byte, *document) []byte
}

// fields holds those of every stage. A stage has the ones that its schema names.
var fields = []*field{
	textField("method", func(d *document) string { return d.Method }),
	textField("path", func(d *document) string { return d.path }),
	textField("host", func(d *document) string { return d.host }),
	textField("origin", func(d *document) string { return d.origin }),
	textField("site", func(d *document) string { return d.site }),
	textField("address", func(d *document) string { return d.Address }),
	textField("kind", func(d *document) string { return d.kind }),
	textField("issuer", func(d *document) string { return d.issuer }),
	listField("admin_groups", func(d *document) []string { return d.adminGroups }),
	textField("client.id", func(d *document) string { return d.client.ID }),
	textField("client.name", func(d *document) string { return d.client.Name }),

	textField("action.name", func(d *document) string { return d.Action.Name }),
	textField("action.risk", func(d *document) string { return d.Action.Risk }),
	flagField("action.has_placeholder", func(d *document) bool { return hasPlaceholder(d.Action.Arguments) }),
	secretsField,
	uncached(jsonField("action.arguments", func(d *document) []byte { return d.Action.Arguments })),
	textField("tool.name", func(d *document) string { return d.Tool.Name }),
	textField("tool.status", func(d *document) string { return d.Tool.Status }),
	textField("tool.http.method", func(d *document) string { return d.Tool.HTTP.Method }),
	textField("tool.http.path", func(d *document) string { return d.Tool.HTTP.Path }),
	jsonField("tool.annotations", func(d *document) []byte { return d.Tool.Annotations }),
	textField("upstream.name", func(d *document) string { return d.Upstream.Name }),
	textField("upstream.profile", func(d *document) string { return d.Upstream.Profile }),
	textField("upstream.launch", func(d *document) string { return d.Upstream.Launch }),

	textField("caller.id", func(d *document) string { return d.Caller.ID }),
	textField("caller.via", func(d *document) string { return d.Caller.Via }),
	textField("caller.subject", func(d *document) string { return d.Caller.Subject }),
	textField("caller.email", func(d *document) string { return d.Caller.Email }),
	listField("caller.groups", func(d *document) []string { return d.Caller.Groups }),
	listField("caller.scopes", func(d *document) []string { return d.Caller.Scopes }),
	listField("caller.marks", func(d *document) []string { return d.Caller.Marks }),
	jsonField("caller.attributes", func(d *document) []byte { return d.Caller.Attributes }),
	textField("caller.client.id", func(d *document) string { return d.Caller.Client.ID }),
	textField("caller.client.name", func(d *document) string { return d.Caller.Client.Name }),

	flagField("requested", func(d *document) bool { return d.requested }),
	jsonField("item", func(d *document) []byte { return d.item }),
	uncached(jsonField("result", func(d *document) []byte { return d.result })),
	listField("unaccepted", func(d *document) []string { return d.unaccepted }),
	jsonField("ifc", (*document).ownLabels),
	factsField,

	textField("reply.source", func(d *document) string { return d.Reply.Source }),
	textField("reply.by", func(d *document) string { return d.Reply.By }),
	jsonField("reply.confidence", func(d *document) []byte { return strconv.AppendFloat(nil, d.Reply.Confidence, 'f', -1, 64) }),
	uncached(textField("reply.text", func(d *document) string { return d.Reply.Text })),
	textField("reply.thread.key", func(d *document) string { return d.Reply.Thread.Key }),
	textField("reply.thread.level", func(d *document) string { return d.Reply.Thread.Level }),
	flagField("reply.thread.allow_auto", func(d *document) bool { return d.Reply.Thread.AllowAuto }),
	flagField("reply.thread.declined", func(d *document) bool { return d.Reply.Thread.Declined }),
	flagField("reply.thread.outdated", func(d *document) bool { return d.Reply.Thread.Outdated }),

	textField("source", func(d *document) string { return d.inbound.Source }),
	textField("thread", func(d *document) string { return d.inbound.Thread }),
	textField("sender", func(d *document) string { return d.inbound.Sender }),
	uncached(textField("text", func(d *document) string { return d.inbound.Text })),
	uncached(jsonField("message", func(d *document) []byte { return d.inbound.Message })),

	uncached(numberField("time.unix", func(d *document) int { return int(d.time().Unix()) })),
	numberField("time.minute_of_day", func(d *document) int { return d.time().Hour()*60 + d.time().Minute() }),
	textField("time.weekday", func(d *document) string { return d.time().Weekday().String() }),
}

var factsField = &field{name: "facts", path: splitPath("facts"), value: factsOf}

func splitPath(dotted string) []*ast.Term {
	var path []*ast.Term
	for key := range strings.SplitSeq(dotted, ".") {
		path = append(path, ast.StringTerm(key))
	}
	return path
}

// top is the field's first key.
func (f *field) top() string { return textOf(f.path[0]) }

func uncached(f *field) *field {
	f.appendKey = nil
	return f
}

func textField(path string, get func(*document) string) *field {
	return &field{
		name:      path,
		path:      splitPath(path),
		value:     func(d *document) (*ast.Term, error) { return ast.StringTerm(get(d)), nil },
		appendKey: func(key []byte, d *document) []byte { return append(key, get(d)...) },
	}
}

func numberField(path string, get func(*document) int) *field {
	return &field{
		name:      path,
		path:      splitPath(path),
		value:     func(d *document) (*ast.Term, error) { return ast.InternedTerm(get(d)), nil },
		appendKey: func(key []byte, d *document) []byte { return strconv.AppendInt(key, int64(get(d)), 10) },
	}
}

func flagField(path string, get func(*document) bool) *field {
	return &field{
		name:      path,
		path:      splitPath(path),
		value:     func(d *document) (*ast.Term, error) { return ast.InternedTerm(get(d)), nil },
		appendKey: func(key []byte, d *document) []byte { return strconv.AppendBool(key, get(d)) },
	}
}

func listField(path string, get func(*document) []string) *field {
	return &field{
		name: path,
		path: splitPath(path),
		value: func(d *document) (*ast.Term, error) {
			var items []*ast.Term
			for _, item := range get(d) {
				items = append(items, ast.StringTerm(item))
			}
			return ast.ArrayTerm(items...), nil
		},
		appendKey: func(key []byte, d *document) []byte {
			for _, item := range get(d) {
				key = append(binary.AppendUvarint(key, uint64(len(item))), item...)
			}
			return key
		},
	}
}

// jsonField is an empty object when its JSON is missing or null.
func jsonField(path string, get func(*document) []byte) *field {
	return &field{
		name: path,
		path: splitPath(path),
		value: func(d *document) (*ast.Term, error) {
			if text := get(d); len(text) > 0 && string(text) != "null" {
				return parseJSON(text)
			}
			return ast.ObjectTerm(), nil
		},
		appendKey: func(key []byte, d *document) []byte { return append(key, get(d)...) },
	}
}

func factsOf(d *document) (*ast.Term, error) {
	facts := ast.NewObject()
	for name, text := range d.Facts {
		fact, err := parseJSON(text)
		if err != nil {
			return nil, err
		}
		facts.Insert(ast.StringTerm(name), fact)
	}
	return ast.NewTerm(facts), nil
}
