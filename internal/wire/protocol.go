package wire

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/upstream"
)

// The protocol has two eras. A modern client says who it is in every request;
// a legacy one opens a session with initialize:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/versioning#terminology
const (
	Modern = "2026-07-28"
	Legacy = "2025-11-25"
	// Unstated is the revision of a request without a version header.
	Unstated = "2025-03-26"
)

// Placeholder stands in a message where a value was masked.
const Placeholder = "[postern:redacted]"

// Revisions lists what Postern serves, newest first.
var Revisions = []string{Modern, Legacy, "2025-06-18", Unstated, "2024-11-05"}

// IsModern reports whether a revision belongs to the era of 2026-07-28.
func IsModern(revision string) bool { return revision >= Modern }

// LegacyRevision is the revision with which to answer an initialize that asks for the given one.
func LegacyRevision(requested string) string {
	if !IsModern(requested) && slices.Contains(Revisions, requested) {
		return requested
	}
	return Legacy
}

// Methods.
const (
	Initialize      = "initialize"
	Discover        = "server/discover"
	Ping            = "ping"
	ListTools       = "tools/list"
	CallTool        = "tools/call"
	ListPrompts     = "prompts/list"
	GetPrompt       = "prompts/get"
	ListResources   = "resources/list"
	ListTemplates   = "resources/templates/list"
	ReadResource    = "resources/read"
	Subscribe       = "resources/subscribe"
	Unsubscribe     = "resources/unsubscribe"
	Listen          = "subscriptions/listen"
	Complete        = "completion/complete"
	SetLevel        = "logging/setLevel"
	Initialized     = "notifications/initialized"
	Cancelled       = "notifications/cancelled"
	Progress        = "notifications/progress"
	LogMessage      = "notifications/message"
	Acknowledged    = "notifications/subscriptions/acknowledged"
	ResourceUpdated = "notifications/resources/updated"
	RootsChanged    = "notifications/roots/list_changed"
)

// Methods of tasks, which are part of 2025-11-25 and an extension of 2026-07-28:
// https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/tasks
// https://modelcontextprotocol.io/extensions/tasks/overview
const (
	GetTask    = "tasks/get"
	CancelTask = "tasks/cancel"
	TaskResult = "tasks/result"               // 2025 only
	ListTasks  = "tasks/list"                 // 2025 only
	TaskStatus = "notifications/tasks/status" // 2025 only
	UpdateTask = "tasks/update"               // 2026 only
)

// Extensions, as capabilities.extensions names them.
const (
	TasksExtension = "io.modelcontextprotocol/tasks"
	UIExtension    = "io.modelcontextprotocol/ui" // MCP Apps
)

// Keys of _meta.
const (
	MetaRevision     = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaRelatedTask  = "io.modelcontextprotocol/related-task"
	MetaProgress     = "progressToken"
)

// Headers, in Go's canonical form.
const (
	HeaderRevision    = "Mcp-Protocol-Version"
	HeaderSession     = "Mcp-Session-Id"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
)

// ListChanges maps each list-changed notification to its flag in subscriptions/listen.
var ListChanges = map[string]string{
	"notifications/tools/list_changed":     "toolsListChanged",
	"notifications/prompts/list_changed":   "promptsListChanged",
	"notifications/resources/list_changed": "resourcesListChanged",
}

// QuestionCapabilities are those with which a client lets a server ask it something.
var QuestionCapabilities = []string{"sampling", "elicitation", "roots"}

// Shared values, never to be changed.
var (
	EmptyObject = []byte("{}")
	True        = []byte("true")
)

// NameKey is the parameter that Mcp-Name mirrors for a method, or "":
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#standard-request-headers
func NameKey(method string) string {
	if method == GetTask || method == UpdateTask || method == CancelTask {
		return "taskId"
	}
	return TargetKey(method)
}

// TargetKey is the parameter that names a method's tool, prompt or resource, or "". These
// are also the methods that may be answered with input_required.
func TargetKey(method string) string {
	switch method {
	case CallTool, GetPrompt:
		return "name"
	case ReadResource:
		return "uri"
	}
	return ""
}

// Cacheable reports whether a method's modern result carries cache hints.
func Cacheable(method string) bool {
	switch method {
	case Discover, ListTools, ListPrompts, ListResources, ListTemplates, ReadResource:
		return true
	}
	return false
}

// Completed makes a result into a modern one that nobody may cache.
func Completed(method string, result Object) Object {
	result = result.With("resultType", []byte(`"complete"`))
	if Cacheable(method) {
		result = result.With("ttlMs", []byte("0")).With("cacheScope", []byte(`"private"`))
	}
	return result
}

// OperationOf reads [upstream.HTTPKey] in a tool's definition.
func OperationOf(tool Object) (method, path string) {
	operation := tool.Object("_meta").Object(upstream.HTTPKey)
	return operation.String("method"), operation.String("path")
}

// WithMeta returns params or a result with one key of _meta set, or removed if value is nil.
func WithMeta(o Object, key string, value []byte) Object {
	return o.WithObject("_meta", o.Object("_meta").With(key, value))
}

// Strings encodes a list of strings.
func Strings(list []string) []byte {
	elements := make([][]byte, len(list))
	for i, text := range list {
		elements[i] = Quote(text)
	}
	return Array(elements)
}

// Texts decodes a list of strings.
func Texts(valid []byte) []string {
	var list []string
	for _, element := range Elements(valid) {
		list = append(list, Text(element))
	}
	return list
}

const base64Open, base64Close = "=?base64?", "?="

// EncodeHeader makes any text a value for Mcp-Name or Mcp-Param-*.
func EncodeHeader(text string) string {
	if isPlain(text) && strings.TrimSpace(text) == text && !isEncoded(text) {
		return text
	}
	return base64Open + base64.StdEncoding.EncodeToString([]byte(text)) + base64Close
}

// DecodeHeader undoes [EncodeHeader].
func DecodeHeader(value string) (text string, ok bool) {
	if !isEncoded(value) {
		return value, isPlain(value)
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(value[len(base64Open) : len(value)-len(base64Close)])
	return string(decoded), err == nil
}

func isEncoded(value string) bool {
	rest, opens := strings.CutPrefix(value, base64Open)
	return opens && strings.HasSuffix(rest, base64Close)
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && (r < ' ' || r > '~') })
}
