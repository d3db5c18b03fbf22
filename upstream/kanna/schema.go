package kanna

import (
	"context"
	"maps"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// runner carries out a tool. Its answer is sent as JSON.
type runner func(*call, context.Context, object) (any, error)

// effect says what a tool does to the world, for its annotations.
type effect int

const (
	reads      effect = 1 << iota
	repeatable        // doing it twice is as doing it once
	destroys          // or may do so, as anything that sets an agent to work
	reachesOut        // beyond Kanna's host
)

type tool struct {
	name   string
	about  string
	effect effect
	needs  string
	// like names the command whose parameters the tool takes, besides its own input.
	like  string
	input []field
	run   runner
}

// field is one argument. A name that ends in "?" is optional.
type field struct {
	name   string
	schema string
}

const (
	anyText   = `{"type":"string"}`
	anID      = `{"type":"string","minLength":1}`
	aFlag     = `{"type":"boolean"}`
	anObject  = `{"type":"object"}`
	aKey      = `{"type":"string","minLength":1,"maxLength":200}`
	aPageSize = `{"type":"integer","minimum":1,"maximum":500}`
	aWait     = `{"type":"integer","minimum":1,"maximum":600}`
)

// twin is the tool that is one command and nothing more.
func twin(name, command string, e effect, about string) tool {
	return tool{name: name, about: about, effect: e, needs: commands().find(command).Needs, like: command, run: commandRunner(command)}
}

func commandRunner(command string) runner {
	return func(c *call, ctx context.Context, args object) (any, error) { return c.command(ctx, command, args) }
}

func (t tool) definition() *sdk.Tool {
	title := strings.ToUpper(t.name[:1]) + strings.ReplaceAll(t.name[1:], "_", " ")
	return &sdk.Tool{
		Name: t.name, Title: title, Description: t.about, InputSchema: t.inputSchema(),
		Annotations: &sdk.ToolAnnotations{
			ReadOnlyHint:    t.effect&reads != 0,
			IdempotentHint:  t.effect&(reads|repeatable) != 0,
			DestructiveHint: new(t.effect&destroys != 0),
			OpenWorldHint:   new(t.effect&reachesOut != 0),
		},
	}
}

func (t tool) inputSchema() jsontext.Value {
	schema := struct {
		Type       string            `json:"type"`
		Properties map[string]object `json:"properties"`
		Required   []string          `json:"required,omitempty"`
		Additional bool              `json:"additionalProperties"`
	}{Type: "object", Properties: map[string]object{}}
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	if t.like != "" {
		must(json.Unmarshal(commands().find(t.like).Params, &schema))
	}
	for _, f := range t.input {
		name, optional := strings.CutSuffix(f.name, "?")
		var property object
		must(json.Unmarshal([]byte(f.schema), &property))
		schema.Properties[name] = property
		if !optional {
			schema.Required = append(schema.Required, name)
		}
	}
	delete(schema.Properties, "clientTraceId") // only times a browser's request
	for name, property := range schema.Properties {
		if note, ok := argumentNotes[name]; ok {
			maps.Copy(property, object{"description": encode(note)})
		}
	}
	return encode(schema)
}

// argumentNotes describes the arguments whose names do not say it all.
var argumentNotes = map[string]string{
	"aboveCardId":           "The card that will be just above, or null.",
	"afterCardId":           "The card to put it under; without it, at the top.",
	"agentId":               "From the result of the tool call that started the subagent.",
	"attachments":           "Objects from upload_attachment, unchanged.",
	"autoResumeOnRateLimit": "Go on by itself once a rate limit has passed.",
	"beforeCursor":          "The olderCursor of an earlier answer, for the page before it.",
	"belowCardId":           "The card that will be just below, or null.",
	"boardId":               "From list_boards.",
	"branch":                `From list_branches, such as {"kind":"local","name":"main"}.`,
	"bringChanges":          "Take uncommitted changes along. Without it, a folder that has any stays where it is.",
	"chatId":                "From list_chats or send_message.",
	"columnId":              "From get_board.",
	"content":               "The prompt for the agent.",
	"cursor":                "From the last answer of send_message, wait_for_chat or get_chat. Without it, the latest turn is followed.",
	"domain":                "The part of a command's type before the first dot, such as chat or board.",
	"idempotencyKey":        "Any text that names this request and no other, such as a UUID. A repeat with the same key within 30 minutes starts no new work.",
	"jobId":                 "From list_cron_jobs.",
	"localPath":             "An absolute path on Kanna's host, or one that starts with ~/.",
	"maxBytes":              "The default is 65536.",
	"ownerId":               "A project's id, or a stack's.",
	"pageSize":              "Cards per column; the default is 30.",
	"paths":                 "Changed files, as get_git_status names them.",
	"planMode":              "Have the agent propose a plan and wait for approval.",
	"projectId":             "From list_projects.",
	"runId":                 "From list_workflows.",
	"taskId":                "From backgroundTasks in get_chat.",
	"timeoutSeconds":        "How long to wait; the default is 45. The turn goes on afterwards.",
	"toColumnId":            "From get_board.",
	"wait":                  "False answers as soon as Kanna has the message.",
}
