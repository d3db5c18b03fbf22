package kanna

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	kindPrompt      = "user_prompt"
	kindInit        = "system_init"
	kindText        = "assistant_text"
	kindToolCall    = "tool_call"
	kindToolResult  = "tool_result"
	kindResult      = "result"
	kindAPIError    = "api_error"
	kindInterrupted = "interrupted"
	kindPending     = "pending_tool_request"
)

const (
	maxProseBytes = 20_000 // of one prompt or reply in a list of entries
	maxToolBytes  = 2_000  // of one tool's input or output
)

// entry is one line of a transcript. There are more kinds than these fields
// serve, and a field's type differs between kinds, so most are kept raw.
type entry struct {
	ID        string  `json:"_id"`
	CreatedAt float64 `json:"createdAt"` // in milliseconds
	Kind      string  `json:"kind"`
	Hidden    bool    `json:"hidden"`
	Fields    object  `json:",embed"`
}

type toolCall struct {
	ID    string         `json:"toolId"`
	Kind  string         `json:"toolKind"`
	Name  string         `json:"toolName"`
	Input jsontext.Value `json:"input"`
}

func (e entry) tool() toolCall {
	var t toolCall
	_ = json.Unmarshal(e.Fields["tool"], &t) // other kinds have none
	return t
}

func (e entry) endsTurn() bool { return e.Kind == kindResult || e.Kind == kindInterrupted }

func (e entry) isError() bool { return e.Kind == kindAPIError || e.Fields["isError"].Kind() == 't' }

// item is an entry as clients are shown it.
type item struct {
	Kind      string  `json:"kind"`
	CreatedAt float64 `json:"createdAt"`
	Tool      string  `json:"tool,omitempty"`
	ToolID    string  `json:"toolId,omitempty"`
	Text      string  `json:"text,omitempty"`
	IsError   bool    `json:"isError,omitzero"`
}

// items shortens entries, and leaves out those that only keep Kanna's books.
func items(entries []entry) []item {
	var list []item
	for _, e := range entries {
		if e.Hidden || e.Kind == kindInit || e.Kind == "account_info" || e.Kind == "context_window_updated" {
			continue
		}
		it := item{Kind: e.Kind, CreatedAt: e.CreatedAt, IsError: e.isError()}
		switch e.Kind {
		case kindPrompt:
			it.Text = clip(e.Fields.text("content"), maxProseBytes)
		case kindText, kindAPIError:
			it.Text = clip(e.Fields.text("text"), maxProseBytes)
		case kindToolCall:
			t := e.tool()
			it.Tool, it.ToolID, it.Text = t.Name, t.ID, clip(string(t.Input), maxToolBytes)
		case kindToolResult:
			it.ToolID, it.Text = e.Fields.text("toolId"), clip(toolOutput(e.Fields["content"]), maxToolBytes)
		case kindResult:
			if it.IsError { // otherwise it repeats the reply
				it.Text = clip(e.Fields.text("result"), maxToolBytes)
			}
		default:
			if len(e.Fields) > 0 {
				it.Text = clip(string(encode(e.Fields)), maxToolBytes)
			}
		}
		list = append(list, it)
	}
	return list
}

// toolOutput unwraps a string; blocks and objects stay JSON.
func toolOutput(content jsontext.Value) string {
	var text string
	if json.Unmarshal(content, &text) == nil {
		return text
	}
	return string(content)
}

// clip shortens text to about limit bytes. Masks come later, and would miss
// half a secret or a path in half a JSON document. So JSON is left out whole,
// and other text is cut between words.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	kept := ""
	if kind := jsontext.Value(text).Kind(); kind != '{' && kind != '[' || !jsontext.Value(text).IsValid() {
		kept = text[:max(strings.LastIndexFunc(text[:limit], betweenWords), 0)]
	}
	return strings.TrimLeft(fmt.Sprintf("%s [%d more bytes]", kept, len(text)-len(kept)), " ")
}

// betweenWords includes the punctuation of scripts that use no spaces.
func betweenWords(r rune) bool {
	return unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.IsPunct(r)
}
