package kanna

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var acknowledged = jsontext.Value(`{"ok":true}`)

// command runs a command for a client. A typed tool and kanna_command both come
// here, so they behave alike. It makes up for the commands that Kanna
// acknowledges, or answers with nothing, when it does not know an id.
func (c *call) command(ctx context.Context, name string, params object) (any, error) {
	if _, err := commands().find(name).frame(params); err != nil {
		return nil, err
	}
	c.refer(params)
	var payload object // share.* keep their ids one level down
	if json.Unmarshal(params["payload"], &payload) == nil {
		c.refer(payload)
	}
	var about *chat
	if _, ok := params["chatId"]; ok {
		var err error
		if about, err = c.chat(ctx, params.text("chatId"), 1); err != nil {
			return nil, err
		}
	}

	var err error
	switch name {
	case "backgroundTasks.getOutput":
		return c.taskOutput(ctx, about, params)
	case "project.listPaths":
		return c.listPaths(ctx, params)
	case "upload.delete":
		return c.deleteUpload(ctx, params)
	case "cron.pause", "cron.resume", "cron.remove":
		err = c.checkJob(ctx, params)
	case commandPatchSettings:
		return c.patchSettings(ctx, params)
	case commandWriteProvider:
		return c.writeProvider(ctx, params)
	case "chat.respondTool", "chat.respondSubagentTool", "chat.toolRequestAnswer":
		err = c.checkAnswer(ctx, about, params)
	case "project.open", "project.create":
		err = c.checkProjectFolder(ctx, params.text("localPath"), name == "project.open")
	case "project.readDiffPatch":
		err = c.checkDiffLinks(ctx, about, params)
	case "board.card.move":
		err = c.findNeighbours(ctx, params)
	case "board.card.comment":
		params["body"] = encode(c.attributed(params.text("body")))
	}
	if err != nil {
		return nil, err
	}

	result, err := c.client.command(ctx, name, params)
	switch {
	case err != nil:
		return nil, adviseOnGit(err)
	case name == "workflows.getRun" && isNull(result):
		return nil, notFound{"Workflow run", params.text("runId"), "list_workflows gives the ids"}
	case name == "subagents.getRun" && string(result) == "[]":
		return nil, notFound{"Subagent run", params.text("agentId"), "the id is wrong, or the subagent has said nothing yet"}
	case len(result) == 0:
		return acknowledged, nil
	}
	var made object
	if json.Unmarshal(result, &made) == nil {
		c.refer(made)
		if id := made.text("chatId"); id != "" && c.report.Refs["projectId"] == "" {
			_, _ = c.chat(ctx, id, 1) // only for the audit log; the command has run
		}
	}
	return result, nil
}

func (c *call) anyCommand(ctx context.Context, args object) (any, error) {
	var in struct {
		Type   string `json:"type"`
		Params object `json:"params"`
		Key    string `json:"idempotencyKey"`
	}
	if err := args.into(&in); err != nil {
		return nil, err
	}
	switch {
	case commands().find(in.Type) == nil:
		return nil, fmt.Errorf("unknown command %q; kanna_commands lists the commands", clip(in.Type, 200))
	case in.Type == commandSend || in.Type == commandEnqueue:
		return c.sendAndFollow(ctx, message{command: in.Type, params: in.Params, key: in.Key}, waiting{})
	case in.Key != "":
		return nil, fmt.Errorf("idempotencyKey cannot guard %s, only %s and %s; leave it out", in.Type, commandSend, commandEnqueue)
	}
	return c.command(ctx, in.Type, in.Params)
}

func (c *call) anyTopic(ctx context.Context, args object) (any, error) {
	var params object
	if err := json.Unmarshal(args["topic"], &params); err != nil {
		return nil, err
	}
	answer := snapshot{Type: params.text("type")}
	if topics().find(answer.Type) == nil {
		return nil, fmt.Errorf("unknown topic %q; kanna_commands lists the topics", clip(answer.Type, 200))
	}
	delete(params, "type")
	c.refer(params)
	if err := c.client.read(ctx, answer.Type, params, &answer.Data); err != nil {
		return nil, err
	}
	var data struct {
		Runtime object         `json:"runtime"`
		View    jsontext.Value `json:"view"`
	}
	_ = json.Unmarshal(answer.Data, &data) // other topics have other shapes
	if isNull(answer.Data) || answer.Type == "board" && isNull(data.View) {
		return nil, fmt.Errorf("%s not found: Kanna has nothing for %s", answer.Type, clip(string(encode(params)), 300))
	}
	c.refer(data.Runtime)
	return answer, nil
}

func wholeTopic(name string) runner {
	return func(c *call, ctx context.Context, args object) (any, error) {
		var data jsontext.Value
		err := c.client.read(ctx, name, args, &data)
		return data, err
	}
}

type listed struct {
	Type        string         `json:"type"`
	Risk        string         `json:"risk,omitempty"`
	Summary     string         `json:"summary"`
	Unavailable string         `json:"unavailable,omitempty"`
	Params      jsontext.Value `json:"paramsSchema"`
}

func (c *call) listCommands(ctx context.Context, args object) (any, error) {
	s, err := c.client.connect(ctx)
	if err != nil {
		return nil, err
	}
	row := func(d *definition) listed {
		l := listed{Type: d.Type, Risk: d.Risk, Summary: d.Summary, Params: d.Params}
		if !s.features.has(d.Needs) {
			l.Unavailable = "Kanna " + s.features.version + " does not serve it."
		}
		return l
	}
	var answer struct {
		Commands []listed `json:"commands"`
		Topics   []listed `json:"topics"`
	}
	var domains []string
	domain := args.text("domain")
	for _, d := range commands() {
		domains = append(domains, d.domain())
		if domain == "" || strings.EqualFold(domain, d.domain()) {
			answer.Commands = append(answer.Commands, row(d))
		}
	}
	if answer.Commands == nil {
		return nil, fmt.Errorf("unknown domain %q; the domains are %s", clip(domain, 200), strings.Join(slices.Compact(domains), ", "))
	}
	for _, d := range topics() {
		if s.features.has(d.Needs) {
			answer.Topics = append(answer.Topics, row(d))
		}
	}
	return answer, nil
}

func (c *call) checkJob(ctx context.Context, params object) error {
	var jobs struct {
		Rows []struct {
			ChatID string `json:"chatId"`
			Job    object `json:"job"`
		} `json:"rows"`
	}
	if err := c.client.read(ctx, "cron-jobs", object{}, &jobs); err != nil {
		return err
	}
	for _, row := range jobs.Rows {
		if row.ChatID == params.text("chatId") && row.Job.text("jobId") == params.text("jobId") {
			return nil
		}
	}
	return notFound{"Cron job", params.text("jobId"), "list_cron_jobs gives each job's id and chat"}
}

// taskOutput stays subscribed for a moment: Kanna reads a task's output only
// while someone is, and its first snapshot is empty.
func (c *call) taskOutput(ctx context.Context, about *chat, params object) (any, error) {
	id := params.text("taskId")
	if !slices.ContainsFunc(about.Runtime.BackgroundTasks, func(task object) bool { return task.text("id") == id }) {
		return nil, notFound{"Background task", id, "get_chat lists those that are running; Kanna keeps no output of one that has ended"}
	}
	e, first, err := c.client.subscribe(ctx, "background-task-output", params)
	if err != nil {
		return nil, err
	}
	defer e.end()
	// What an earlier reader left in the first snapshot may be out of date, so it waits even then.
	var output object
	if err := decode(first.Data, &output); err != nil {
		return nil, err
	}
	next, err := e.next(ctx, c.pace.taskOutput)
	if errors.Is(err, errUnanswered) && e.socket.alive() {
		return output, nil
	}
	var newer object
	if err == nil {
		err = decode(next.Snapshot.Data, &newer)
	}
	if newer.text("content") != "" { // the task's end wipes it
		output = newer
	}
	return output, err
}
