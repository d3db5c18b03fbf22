package policy

import (
	"encoding/json"

	"github.com/postern-mcp/postern/internal/wire"
)

// The risks that an [Action] can have.
const (
	RiskRead        = "read"
	RiskWrite       = "write"
	RiskDestructive = "destructive"
)

// HTTPInput is what postern.http sees of an HTTP request, before sign-in.
type HTTPInput struct {
	Method  string
	Path    string
	Host    string // as sent, with any port
	Origin  string
	Address string
	Site    string // the origin of the site that Host names, if it names one
}

// LoginInput is what postern.login sees before a secret is checked, a client
// is registered or a token is issued, and of those whom a provider vouches for.
type LoginInput struct {
	Kind    string // "password", "secret", "register", "token", "person", "issuer_token", "admin_password" or "admin"
	Address string // an IPv4 address, or an IPv6 /64
	Client  Client
	Issuer  string // for "person" and "issuer_token": the provider,
	Caller  Caller // and whom it names

	AdminGroups []string // for "admin": the provider's login.admin_groups
}

// RequestInput is what postern.request sees of one MCP request.
type RequestInput struct {
	Method   string
	Action   Action
	Tool     Tool
	Upstream Upstream
	Caller   Caller
	Address  string
	Facts    map[string]json.RawMessage // the results of look-ups, by name
	Reply    Reply                      // empty unless the request sends an inbox reply
}

// Reply is an answer to a thread of the inbox.
type Reply struct {
	Source     string
	By         string
	Confidence float64
	Text       string
	Thread     Thread
}

// Thread is the conversation that a [Reply] answers.
type Thread struct {
	Key       string
	Level     string // "off", "suggest", "approve" or "auto"
	AllowAuto bool
	Declined  bool // a person has undone or rejected a proposal since its last incoming message
	Outdated  bool // it has, or may have, a message that neither the proposal nor its approver has seen
}

// InboundInput is what postern.inbound sees of one message that a source brings.
type InboundInput struct {
	Source  string
	Thread  string
	Sender  string
	Text    string
	Message json.RawMessage // the whole item, as the source has it
}

// ListInput is what postern.list sees of one tool, prompt or resource.
type ListInput struct {
	Kind      string          // "tool", "prompt" or "resource"; a resource template is a resource
	Requested bool            // a request names the item; otherwise a list is about to show it
	Item      json.RawMessage // the definition as the upstream lists it
	Action    Action
	Tool      Tool
	Upstream  Upstream
	Caller    Caller
}

// ResponseInput is what postern.response sees of one message from an upstream.
type ResponseInput struct {
	RequestInput
	Kind       string          // "result", "error", "question" or "notification"
	Result     json.RawMessage // the result, the error object, or the method and params of the other two
	Unaccepted []string        // for a list of tools, the new and changed ones that it shows
	Members    wire.Object     // of Result, if it has been split already, which saves a pass over a large one
}

// Action is what a request really does.
type Action struct {
	Name      string
	Arguments json.RawMessage
	Risk      string
	Secrets   []Secret // in the arguments as they were sent
}

// Tool is the tool that a request calls, under the upstream's own name.
type Tool struct {
	Name        string
	Annotations json.RawMessage
	Status      string // "accepted", "new", "changed" or "withheld"
	HTTP        Operation
}

// Operation is what the tool of a REST app sends. It is empty for any other tool.
type Operation struct {
	Method string `json:"method"`
	Path   string `json:"path"` // a template, such as /repos/{owner}/{repo}
}

// Upstream is the app that a request is for.
type Upstream struct {
	Name    string
	Profile string
	Launch  string // changes when the app restarts, where that can be known
}

// Caller is who signed in.
type Caller struct {
	ID         string // "password", "token:NAME", "client:ID" or "oidc:ISSUER#SUB"
	Via        string // "password", "token", "oauth", "client_credentials" or "oidc"
	Subject    string
	Email      string
	Groups     []string
	Scopes     []string
	Attributes json.RawMessage // an object, from the token's record or claims
	Client     Client
	Marks      []string
}

// Client is the OAuth client that a caller uses.
type Client struct {
	ID   string
	Name string
}
