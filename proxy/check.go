package proxy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	maxMethodBytes   = 200
	maxTargetBytes   = 8192
	maxSubscriptions = 1000
	// What a client says of itself is kept for as long as its session with an older app.
	maxSelfBytes = 256 << 10
)

// The lists in the filter of subscriptions/listen.
const (
	subscribedResources = "resourceSubscriptions"
	subscribedTasks     = "taskIds"
)

var (
	legacyOnly = []string{wire.Initialize, wire.Ping, wire.SetLevel, wire.Subscribe, wire.Unsubscribe, wire.TaskResult, wire.ListTasks}
	methods    = append([]string{
		wire.Discover, wire.Listen, wire.ListTools, wire.CallTool, wire.ListPrompts, wire.GetPrompt,
		wire.ListResources, wire.ListTemplates, wire.ReadResource, wire.Complete, wire.Initialized, wire.Cancelled,
		wire.GetTask, wire.CancelTask, wire.UpdateTask,
	}, legacyOnly...)

	paramKeys = []string{
		"_meta", "name", "arguments", "uri", "cursor", "ref", "argument", "context", "level", "notifications", "task",
		"requestState", "inputResponses", "protocolVersion", "capabilities", "clientInfo", "requestId", "progressToken", "taskId",
	}
	nestedKeys = map[string][]string{
		"_meta":         {wire.MetaRevision, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel, wire.MetaProgress, wire.MetaRelatedTask},
		"ref":           {"type", "name", "uri"},
		"argument":      {"name", "value"},
		"notifications": {"toolsListChanged", "promptsListChanged", "resourcesListChanged", subscribedResources, subscribedTasks},
	}
)

// checkRevision settles which revision the request speaks.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/versioning
func (r *request) checkRevision() *wire.Error {
	sent := r.header[wire.HeaderRevision]
	meta := r.params.Object("_meta")
	stated := meta.String(wire.MetaRevision)
	if len(sent) > 1 {
		return wire.Errorf(wire.CodeHeaderMismatch, "The header MCP-Protocol-Version is repeated.")
	}
	if len(sent) == 1 {
		r.revision = sent[0]
	}
	switch {
	case stated != "" && stated != r.revision:
		return wire.Errorf(wire.CodeHeaderMismatch, "The header MCP-Protocol-Version must be the same as %s in _meta.", wire.MetaRevision)
	case stated == "" && r.method == wire.Initialize:
		r.revision = wire.LegacyRevision(r.params.String("protocolVersion"))
	case r.revision == "" && r.method != wire.Discover:
		r.revision = wire.Unstated
	case r.revision != "" && !slices.Contains(wire.Revisions, r.revision):
		requested := r.revision
		r.revision = ""
		refusal := wire.Errorf(wire.CodeUnsupportedRevision, "Unsupported protocol version. Use one of: %s.", strings.Join(wire.Revisions, ", "))
		refusal.Data = wire.Object{}.With("supported", wire.Strings(wire.Revisions)).With("requested", wire.Quote(requested)).Bytes()
		return refusal
	case wire.IsRequest(r.message) && (r.modern() || r.revision == "") && (stated == "" || !wire.IsObject(meta.Get(wire.MetaCapabilities))):
		return wire.Errorf(wire.CodeInvalidParams, "A request of %s needs %s and %s in params._meta.", wire.Modern, wire.MetaRevision, wire.MetaCapabilities)
	}
	return nil
}

// checkHeaders refuses headers that tell another story than the body.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#server-validation
func (r *request) checkHeaders() *wire.Error {
	required := r.modern() && wire.IsRequest(r.message)
	if err := checkMirror(r.header, wire.HeaderMethod, r.method, required); err != nil {
		return err
	}
	if key := wire.NameKey(r.method); key != "" {
		return checkMirror(r.header, wire.HeaderName, r.params.String(key), required && !asksAboutTask(r.method))
	}
	return nil
}

func checkMirror(header http.Header, name, want string, required bool) *wire.Error {
	values := header[name]
	if len(values) == 0 && required {
		return wire.Errorf(wire.CodeHeaderMismatch, "The header %s is missing.", name)
	}
	for _, value := range values {
		if text, ok := wire.DecodeHeader(value); !ok || text != want {
			return wire.Errorf(wire.CodeHeaderMismatch, "The header %s does not match the body.", name)
		}
	}
	return nil
}

// checkMethod refuses a method that the app might take for another, or that its era lacks.
func (r *request) checkMethod() *wire.Error {
	method := r.method
	if !wire.IsRequest(r.message) && !strings.HasPrefix(method, "notifications/") {
		return wire.Errorf(wire.CodeInvalidRequest, `A request needs an "id".`)
	}
	if wire.IsRequest(r.message) && strings.HasPrefix(method, "notifications/") {
		return wire.Errorf(wire.CodeInvalidRequest, `A notification cannot have an "id".`)
	}
	known := slices.Contains(methods, method)
	lower := strings.ToLower(method)
	switch {
	case known && r.modern() && slices.Contains(legacyOnly, method),
		known && !r.modern() && (method == wire.Discover || method == wire.Listen):
		return wire.Errorf(wire.CodeMethodNotFound, "Method not found: %s is not part of %s.", method, r.revision)
	case known:
		return nil
	case len(method) > maxMethodBytes, strings.ContainsFunc(method, func(c rune) bool { return c <= ' ' || c > '~' }),
		slices.ContainsFunc(methods, func(other string) bool { return strings.EqualFold(other, strings.Trim(method, "/")) }),
		strings.HasPrefix(lower, "session/"),
		// Postern could not tell whose tasks such a method reaches.
		strings.HasPrefix(lower, "tasks/"):
		return methodNotFound(method)
	}
	return nil
}

func methodNotFound(method string) *wire.Error {
	return wire.Errorf(wire.CodeMethodNotFound, "Method not found: %.*q", maxMethodBytes, method)
}

// checkParams refuses params that policy and the app could read differently.
func (r *request) checkParams() *wire.Error {
	if err := r.params.CheckCase(paramKeys); err != nil {
		return err
	}
	for _, member := range r.params {
		if known := nestedKeys[member.Name()]; known != nil {
			if err := wire.ObjectOf(member.Value).CheckCase(known); err != nil {
				return err
			}
		}
	}
	invalid := func(format string, args ...any) *wire.Error {
		return wire.Errorf(wire.CodeInvalidParams, format, args...)
	}
	key := wire.TargetKey(r.method)
	if r.method == wire.Subscribe || r.method == wire.Unsubscribe {
		key = "uri"
	} else if asksAboutTask(r.method) {
		key = "taskId"
	}
	meta, arguments, state := r.params.Value("_meta"), r.params.Value("arguments"), r.params.Value("requestState")
	switch target := r.params.Get(key); {
	case meta != nil && !wire.IsObject(meta):
		return invalid("params._meta must be an object.")
	case len(meta) > maxSelfBytes && describedBytes(wire.ObjectOf(meta)) > maxSelfBytes:
		return invalid("The client's capabilities and info in params._meta may have %d KiB together.", maxSelfBytes>>10)
	case key != "" && (!wire.IsString(target) || len(target) > maxTargetBytes):
		return invalid("params.%s must be a string of at most %d bytes.", key, maxTargetBytes)
	case key != "" && arguments != nil && !wire.IsObject(arguments):
		return invalid("params.arguments must be an object.")
	case state != nil && !wire.IsString(state):
		return invalid("params.requestState must be a string.")
	case slices.ContainsFunc(r.params.Object("notifications"), func(list wire.Member) bool { return len(wire.Elements(list.Value)) > maxSubscriptions }):
		return invalid("One request may subscribe to %d resources, and as many tasks.", maxSubscriptions)
	}
	return nil
}

func describedBytes(meta wire.Object) int {
	return len(meta.Get(wire.MetaCapabilities)) + len(meta.Get(wire.MetaClientInfo))
}

// strip removes what a client has no business sending.
func (r *request) strip() {
	params, _ := withoutOwnKeys(r.params)
	switch {
	case r.method == wire.UpdateTask:
		params = params.Without("requestState")
	case !r.modern() || wire.TargetKey(r.method) == "":
		params = params.Without("requestState", "inputResponses")
	}
	// Only a tool call becomes a task that Postern knows of, and no request may pass for part of someone else's.
	if !r.asksForTask() {
		params = params.Without("task")
	}
	if params.Object("_meta").Get(wire.MetaRelatedTask) != nil {
		params = wire.WithMeta(params, wire.MetaRelatedTask, nil)
	}
	if len(params) != len(r.params) || len(params) > 0 && &params[0] != &r.params[0] {
		r.setParams(params)
	}
}
