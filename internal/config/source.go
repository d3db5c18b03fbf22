package config

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/wire"
)

// What a source does with each message.
const (
	ActionNotify    = "notify"
	ActionRunInChat = "run_in_chat"
	ActionNewChat   = "new_chat"
)

// The levels of autonomy, which say what becomes of an agent's proposal.
const (
	LevelOff     = "off"
	LevelSuggest = "suggest"
	LevelApprove = "approve"
	LevelAuto    = "auto"
)

const (
	shortestInterval = 5 * time.Second
	longestInterval  = time.Hour
	defaultKeep      = 30 * 24 * time.Hour
	maxURIs          = 100
)

// Source brings messages in from an upstream. Equal entries are [reflect.DeepEqual].
type Source struct {
	Upstream   string          `yaml:"upstream"`
	Preset     string          `yaml:"preset"`
	Disabled   bool            `yaml:"disabled"`
	Subscribe  *Subscribe      `yaml:"subscribe"` // exactly one of this and Poll is set
	Poll       *Poll           `yaml:"poll"`
	Paths      Paths           `yaml:"paths"`
	Action     string          `yaml:"action"`
	Handler    *Handler        `yaml:"handler"` // nil exactly when Action is notify
	Reply      *Reply          `yaml:"reply"`
	Autonomy   string          `yaml:"autonomy"`
	Guardrails json.RawMessage `yaml:"guardrails"` // for the policy, which checks them
	SendButton bool            `yaml:"send_button"`
	// SendingTools are the upstream's tools that clients may not call. The reply tool is among them.
	SendingTools []string      `yaml:"sending_tools"`
	Keep         time.Duration `yaml:"keep"`

	// AppDigest stays the same when the upstream is only renamed.
	AppDigest string
}

// Subscribe reads resources when the app says that they have changed.
type Subscribe struct {
	URIs    []string      `yaml:"uris"`
	Resync  time.Duration `yaml:"resync"` // zero for never
	CatchUp *CatchUp      `yaml:"catch_up"`
}

// CatchUp is a tool that pages through the messages that a resource leaves out.
type CatchUp struct {
	When           jsonpath.Path   `yaml:"when"` // to true, in a resource that has left some out
	Tool           string          `yaml:"tool"`
	Arguments      json.RawMessage `yaml:"arguments"`
	CursorArgument string          `yaml:"cursor_argument"`
	CursorPath     jsonpath.Path   `yaml:"cursor_path"` // in the tool's answer, and in the resource
}

// Poll is the same tool, as a poll would call it.
func (c *CatchUp) Poll() *Poll {
	return &Poll{Tool: c.Tool, Arguments: c.Arguments, CursorArgument: c.CursorArgument, CursorPath: c.CursorPath}
}

// Poll calls a tool again and again.
type Poll struct {
	Tool           string          `yaml:"tool"`
	Every          time.Duration   `yaml:"every"`
	Arguments      json.RawMessage `yaml:"arguments"`
	CursorArgument string          `yaml:"cursor_argument"`
	CursorPath     jsonpath.Path   `yaml:"cursor_path"`
}

// Paths find the items in what the app gives, and the fields in an item.
type Paths struct {
	Items  jsonpath.Path `yaml:"items"`
	Key    jsonpath.Path `yaml:"key"`
	Thread jsonpath.Path `yaml:"thread"`
	Sender jsonpath.Path `yaml:"sender"`
	Text   jsonpath.Path `yaml:"text"`

	Title    jsonpath.Path `yaml:"title"`    // of the thread
	Kind     jsonpath.Path `yaml:"kind"`     // of the thread, such as dm or group
	Sequence jsonpath.Path `yaml:"sequence"` // a number that goes up by one with each message

	Attachment jsonpath.Path `yaml:"attachment"` // a URL, or an object with url, type and description
}

// Levels lists the levels that the source's threads can have.
func (s *Source) Levels() []string {
	if s.Reply == nil {
		return []string{LevelOff, LevelSuggest}
	}
	return []string{LevelOff, LevelSuggest, LevelApprove, LevelAuto}
}

// Check implements [Section].
func (s *Source) Check(at Position) {
	if !upstreamName.MatchString(strings.TrimPrefix(at.path, "sources.")) {
		at.Fail("the name becomes part of a URL; use up to 64 letters, digits, - and _, starting with a letter or digit")
	}
	if s.Preset != "" && oneOf(&s.Preset, at.Key("preset"), "zalo") {
		s.presetZalo()
	}
	if s.Reply != nil {
		s.Reply.complete(s.Paths, at.Key("reply"))
		s.SendingTools = append(s.SendingTools, s.Reply.Tool)
	}
	if at.withoutApps {
		return // see narrowSources
	}
	switch {
	case (s.Subscribe == nil) == (s.Poll == nil):
		at.Fail("give exactly one of subscribe and poll, or a preset")
	case s.Poll != nil:
		s.Poll.complete(at.Key("poll"))
	default:
		s.Subscribe.complete(s.Paths, at.Key("subscribe"))
	}

	s.Action = cmp.Or(s.Action, ActionNotify)
	switch {
	case !oneOf(&s.Action, at.Key("action"), ActionNotify, ActionRunInChat, ActionNewChat):
	case s.Action != ActionNotify:
		s.Handler = cmp.Or(s.Handler, &Handler{})
		s.Handler.complete(s, at.Key("handler"))
	case s.Handler != nil:
		at.Key("handler").Fail("the action notify has no handler; set action to new_chat or run_in_chat, or remove this")
	}

	s.Autonomy = cmp.Or(s.Autonomy, LevelSuggest)
	if oneOf(&s.Autonomy, at.Key("autonomy"), LevelOff, LevelSuggest, LevelApprove, LevelAuto) && !slices.Contains(s.Levels(), s.Autonomy) {
		at.Key("autonomy").Fail("%s needs a tool to send with; add reply.tool and reply.arguments, or use suggest", s.Autonomy)
	}
	if s.Keep = cmp.Or(s.Keep, defaultKeep); s.Keep < time.Hour {
		at.Key("keep").Fail("keep messages for 1h or longer")
	}
}

// oneOf puts a word in lower case, and reports whether it is known.
func oneOf(word *string, at Position, known ...string) bool {
	if *word = strings.ToLower(*word); !slices.Contains(known, *word) {
		at.Fail("unknown value; %s", Suggest(*word, known))
		return false
	}
	return true
}

// presetZalo fills in what the entry leaves out, for `zalo-agent mcp start`.
func (s *Source) presetZalo() {
	if s.Poll == nil {
		s.Subscribe = cmp.Or(s.Subscribe, &Subscribe{})
		if s.Subscribe.URIs == nil {
			s.Subscribe.URIs = []string{"zalo://inbox"}
		}
		s.Subscribe.Resync = cmp.Or(s.Subscribe.Resync, 5*time.Minute)
		if s.Subscribe.CatchUp == nil && slices.Equal(s.Subscribe.URIs, []string{"zalo://inbox"}) {
			s.Subscribe.CatchUp = &CatchUp{When: "hasMore", Tool: "zalo_get_messages", Arguments: []byte(`{"limit":100}`), CursorArgument: "since", CursorPath: "cursor"}
		}
	}
	p := s.Paths
	if s.Poll == nil || wire.ObjectOf(s.Poll.Arguments).Get("threadId") == nil { // the numbers count all threads
		p.Sequence = cmp.Or(p.Sequence, "_cursor")
	}
	s.Paths = Paths{
		Items: cmp.Or(p.Items, "messages"), Key: cmp.Or(p.Key, "id"),
		Thread: cmp.Or(p.Thread, "threadId"), Sender: cmp.Or(p.Sender, "senderName"), Text: cmp.Or(p.Text, "text"),
		Title: cmp.Or(p.Title, "threadName"), Kind: cmp.Or(p.Kind, "threadType"), Sequence: p.Sequence,
		Attachment: cmp.Or(p.Attachment, "attachment"),
	}
	s.Action = cmp.Or(s.Action, ActionNewChat)
	s.Reply = cmp.Or(s.Reply, &Reply{})
	s.Reply.Tool, s.Reply.IDPath = cmp.Or(s.Reply.Tool, "zalo_send_message"), cmp.Or(s.Reply.IDPath, "messageId")
	if s.Reply.Arguments == nil {
		s.Reply.Arguments = []byte(`{"threadId": "{{message.threadId}}", "text": "{{reply.text}}",
			"threadType": {"from": "message.threadType", "map": {"dm": 0, "group": 1}}}`)
	}
	// zalo_mark_read sends nothing, but deletes messages that the source may not have read yet.
	s.SendingTools = append(s.SendingTools, "zalo_send_*", "zalo_react", "zalo_mark_read")
}

func (s *Subscribe) complete(paths Paths, at Position) {
	if len(s.URIs) == 0 || len(s.URIs) > maxURIs {
		at.Key("uris").Fail("list 1 to %d resources, such as [zalo://inbox]", maxURIs)
	}
	if s.Resync != 0 {
		checkInterval(s.Resync, at.Key("resync"))
	}
	if c := s.CatchUp; c != nil {
		c.Poll().complete(at.Key("catch_up"))
		if c.When == "" || c.CursorPath == "" || len(s.URIs) > 1 || paths.Items == "" {
			at.Key("catch_up").Fail("this needs when, cursor_argument and cursor_path, one resource in uris, and paths.items")
		}
	}
}

func (p *Poll) complete(at Position) {
	if p.Tool == "" {
		at.Key("tool").Fail("this is missing; name the tool that returns the messages")
	}
	p.Every = cmp.Or(p.Every, time.Minute)
	checkInterval(p.Every, at.Key("every"))
	if p.Arguments != nil && !wire.IsObject(p.Arguments) {
		at.Key("arguments").Fail("expected the tool's arguments, as keys with values")
	}
	if (p.CursorArgument == "") != (p.CursorPath == "") {
		at.Fail("cursor_argument and cursor_path go together; give both, or neither")
	}
}

func checkInterval(interval time.Duration, at Position) {
	if interval < shortestInterval || interval > longestInterval {
		at.Fail("expected between 5s and 1h")
	}
}
