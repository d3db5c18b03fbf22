package config

import (
	"cmp"
	"encoding/json"

	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/inbox/template"
)

// The defaults of a handler are those for Kanna.
const (
	kannaGoOn  = `{"chatId": "{{chat}}", "content": "{{prompt}}", "wait": false, "idempotencyKey": "{{id}}"}`
	kannaStart = `{"projectId": "{{project}}", "content": "{{prompt}}", "wait": false, "idempotencyKey": "{{id}}"}`

	defaultInstruction = "A message has arrived from the source {{source}}. Read it, and decide whether it needs an answer."
	proposeHint        = "To answer, call inbox_propose_reply with source {{source}}, thread {{thread}}, answers {{number}}, your text, and your confidence from 0 to 1. " +
		"Postern decides whether it is sent. Do not send it in any other way."
	ownToolsHint = "A reply belongs in the thread {{thread}} of the source {{source}}. Send one only when the user gives you its text."
)

// Handler is the agent that a source gives its messages to.
type Handler struct {
	Upstream    string `yaml:"upstream"`
	Project     string `yaml:"project"` // where new_chat starts chats
	Chat        string `yaml:"chat"`    // the one of run_in_chat
	Instruction string `yaml:"instruction"`
	Hint        string `yaml:"hint"`

	Tool           string          `yaml:"tool"`
	Arguments      json.RawMessage `yaml:"arguments"`       // to go on with a chat
	StartArguments json.RawMessage `yaml:"start_arguments"` // to start one
	ChatPath       jsonpath.Path   `yaml:"chat_path"`       // to a new chat's id, in the result

	// These are the keys above, parsed. Start is nil for run_in_chat.
	Before, After template.Text
	GoOn, Start   *template.JSON
}

// Reply is the tool of a source's upstream that sends an answer.
type Reply struct {
	Tool      string          `yaml:"tool"`
	Arguments json.RawMessage `yaml:"arguments"`
	IDPath    jsonpath.Path   `yaml:"id_path"` // to the sent message's key, in the result

	Template *template.JSON // Arguments, parsed
}

func (h *Handler) complete(of *Source, at Position) {
	hint := proposeHint
	if of.Reply == nil {
		hint = ownToolsHint
	}
	h.Before = parseProse(cmp.Or(h.Instruction, defaultInstruction), at.Key("instruction"))
	h.After = parseProse(cmp.Or(h.Hint, hint), at.Key("hint"))
	h.Tool, h.ChatPath = cmp.Or(h.Tool, "send_message"), cmp.Or(h.ChatPath, "chatId")

	h.GoOn = parseArguments(cmp.Or(string(h.Arguments), kannaGoOn), at.Key("arguments"), "prompt", "id", "chat", "message.FIELD")
	if of.Action == ActionRunInChat {
		if h.Chat == "" && h.GoOn != nil && h.GoOn.Uses("chat") {
			at.Key("chat").Fail("this is missing; run_in_chat needs the id of the chat")
		}
		return
	}
	h.Start = parseArguments(cmp.Or(string(h.StartArguments), kannaStart), at.Key("start_arguments"), "prompt", "id", "project", "message.FIELD")
	switch {
	case h.Chat != "":
		at.Key("chat").Fail("new_chat starts a chat for each thread; set action to run_in_chat, or remove this")
	case h.Project == "" && h.Start != nil && h.Start.Uses("project"):
		at.Key("project").Fail("this is missing; new_chat needs the id of the project for its chats, or set action to notify")
	}
}

func (r *Reply) complete(paths Paths, at Position) {
	if r.Tool == "" {
		at.Key("tool").Fail("this is missing; name the tool that sends a message")
	}
	r.Template = parseArguments(string(r.Arguments), at.Key("arguments"), "reply.text", "message.FIELD")
	if r.Template != nil && r.Template.UsesFieldOf("message") && paths.Thread == "" {
		at.Key("arguments").Fail("all messages are in one thread, so a reply would go to whoever wrote last; set paths.thread to the field that tells recipients apart")
	}
	if r.IDPath != "" && paths.Key == "" {
		at.Key("id_path").Fail("the id is compared with each item's key; set paths.key, or remove this")
	}
}

func parseProse(text string, at Position) template.Text {
	parsed, err := template.ParseText(text, "source", "thread", "sender", "number", "message.FIELD")
	if err != nil {
		at.Fail("%v", err)
	}
	return parsed
}

// parseArguments returns nil for a mistake.
func parseArguments(text string, at Position, required string, others ...string) *template.JSON {
	parsed, err := template.ParseJSON([]byte(text), append(others, required)...)
	if err != nil {
		at.Fail("%v", err)
	} else if !parsed.Uses(jsonpath.Path(required)) {
		at.Fail(`no argument carries the text; give one the value "{{%s}}", in quotes`, required)
	}
	return parsed
}
