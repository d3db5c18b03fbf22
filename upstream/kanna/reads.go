package kanna

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

func (c *call) gitStatus(ctx context.Context, args object) (any, error) {
	about, err := c.chat(ctx, args.text("chatId"), 1)
	if err != nil {
		return nil, err
	}
	// The status is "unknown" until a refresh. The chat's id selects its worktree.
	if _, err := c.client.command(ctx, "chat.refreshDiffs", args); err != nil {
		return nil, err
	}
	args["projectId"] = encode(about.Runtime.ProjectID)
	return wholeTopic("project-git")(c, ctx, args)
}

func (c *call) listBoards(ctx context.Context, args object) (any, error) {
	kind, id := cmp.Or(args.text("ownerKind"), "project"), args.text("ownerId")
	bar, err := c.sidebar(ctx)
	if err != nil {
		return nil, err
	}
	if kind == "project" {
		c.ref("projectId", id)
		if _, err := bar.project(id); err != nil {
			return nil, err
		}
	} else if !slices.ContainsFunc(bar.Stacks, func(stack object) bool { return stack.text("id") == id }) {
		return nil, notFound{"Stack", id, "list_projects gives the ids"}
	}
	args["ownerKind"] = encode(kind)
	return wholeTopic("boards")(c, ctx, args)
}

func (c *call) getBoard(ctx context.Context, args object) (any, error) {
	var data object
	if err := c.client.read(ctx, "board", args, &data); err != nil {
		return nil, err
	}
	if isNull(data["view"]) {
		return nil, notFound{"Board", args.text("boardId"), "list_boards gives the ids"}
	}
	return data, nil
}

func (c *call) listWorkflows(ctx context.Context, args object) (any, error) {
	if _, err := c.chat(ctx, args.text("chatId"), 1); err != nil {
		return nil, err
	}
	return wholeTopic("workflows")(c, ctx, args)
}

func (c *call) listSubagents(ctx context.Context, _ object) (any, error) {
	var settings struct {
		Subagents []jsontext.Value `json:"subagents"`
	}
	err := c.client.query(ctx, commandReadSettings, &settings)
	return settings, err
}

func (c *call) listPackages(ctx context.Context, args object) (any, error) {
	s, err := c.client.connect(ctx)
	if err != nil {
		return nil, err
	}
	if s.features.packages {
		return c.command(ctx, "packages.listInstalled", args)
	}
	return c.command(ctx, "skills.listInstalled", args)
}

func (c *call) serverInfo(ctx context.Context, _ object) (any, error) {
	host, err := c.host(ctx)
	if err != nil {
		return nil, err
	}
	return struct {
		Version     string `json:"version"`
		MachineName string `json:"machineName"`
		Platform    string `json:"platform"`
	}{c.client.latest().features.version, host.Machine.DisplayName, host.Machine.Platform}, nil
}
