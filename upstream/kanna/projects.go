package kanna

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
)

const maxSearchResults = 100

type sidebar struct {
	Starred []group  `json:"starredProjectGroups"`
	Others  []group  `json:"projectGroups"`
	Stacks  []object `json:"stacks"`
}

// group is a project as the sidebar shows it.
type group struct {
	ProjectID string    `json:"groupKey"`
	LocalPath string    `json:"localPath"`
	Chats     []chatRow `json:"chats"`
	Archived  []chatRow `json:"archivedChats"`
}

type chatRow struct {
	ChatID        string  `json:"chatId"`
	ProjectID     string  `json:"projectId"`
	Title         string  `json:"title"`
	Status        string  `json:"status"`
	LastMessageAt float64 `json:"lastMessageAt,omitzero"`
	Unread        bool    `json:"unread"`
	Archived      bool    `json:"archived"`
}

type projectRow struct {
	ProjectID string `json:"projectId"`
	Title     string `json:"title"`
	LocalPath string `json:"localPath"`
	Starred   bool   `json:"starred"`
	ChatCount int    `json:"chatCount"`
}

type host struct {
	Machine struct {
		DisplayName string `json:"displayName"`
		Platform    string `json:"platform"`
		HomeDir     string `json:"homeDir"`
	} `json:"machine"`
	Projects []struct {
		LocalPath string `json:"localPath"`
		Title     string `json:"title"`
	} `json:"projects"`
}

func (c *call) sidebar(ctx context.Context) (bar sidebar, err error) {
	err = c.client.read(ctx, "sidebar", object{}, &bar)
	return bar, err
}

func (c *call) host(ctx context.Context) (h host, err error) {
	err = c.client.read(ctx, "local-projects", object{}, &h)
	return h, err
}

func (c *call) project(ctx context.Context, id string) (group, error) {
	bar, err := c.sidebar(ctx)
	if err != nil {
		return group{}, err
	}
	return bar.project(id)
}

func (s sidebar) groups() []group { return slices.Concat(s.Starred, s.Others) }

func (s sidebar) project(id string) (group, error) {
	for _, g := range s.groups() {
		if g.ProjectID == id {
			return g, nil
		}
	}
	return group{}, notFound{"Project", id, "list_projects gives the ids"}
}

func (g group) chats(withArchived bool) []chatRow {
	rows := slices.Clone(g.Chats)
	if withArchived {
		rows = append(rows, g.Archived...)
	}
	for i := range rows {
		rows[i].ProjectID, rows[i].Archived = g.ProjectID, i >= len(g.Chats)
	}
	return rows
}

// projects joins the sidebar, which has the ids, to the host's list, which has
// the titles. The rows are in the order of the sidebar's groups.
func (c *call) projects(ctx context.Context) (sidebar, []projectRow, error) {
	bar, err := c.sidebar(ctx)
	if err != nil {
		return bar, nil, err
	}
	h, err := c.host(ctx)
	titles := map[string]string{}
	for _, p := range h.Projects {
		titles[p.LocalPath] = p.Title
	}
	var rows []projectRow
	for i, g := range bar.groups() {
		rows = append(rows, projectRow{g.ProjectID, cmp.Or(titles[g.LocalPath], path.Base(g.LocalPath)), g.LocalPath, i < len(bar.Starred), len(g.Chats)})
	}
	return bar, rows, err
}

func (c *call) listProjects(ctx context.Context, _ object) (any, error) {
	bar, rows, err := c.projects(ctx)
	return struct {
		Projects []projectRow `json:"projects"`
		Stacks   []object     `json:"stacks"`
	}{rows, bar.Stacks}, err
}

func (c *call) listChats(ctx context.Context, args object) (any, error) {
	bar, err := c.sidebar(ctx)
	if err != nil {
		return nil, err
	}
	groups := bar.groups()
	if id := args.text("projectId"); id != "" {
		g, err := bar.project(id)
		if err != nil {
			return nil, err
		}
		groups = []group{g}
	}
	var answer struct {
		Chats []chatRow `json:"chats"`
	}
	for _, g := range groups {
		answer.Chats = append(answer.Chats, g.chats(args["includeArchived"].Kind() == 't')...)
	}
	return answer, nil
}

func (c *call) search(ctx context.Context, args object) (any, error) {
	bar, projects, err := c.projects(ctx)
	if err != nil {
		return nil, err
	}
	words := strings.Fields(strings.ToLower(args.text("query")))
	matches := func(text string) bool {
		text = strings.ToLower(text)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
	type hit struct {
		ID      string `json:"id"`
		Title   string `json:"title"`
		URL     string `json:"url"`
		Snippet string `json:"snippet"`
	}
	var hits []hit
	for _, p := range projects {
		if matches(p.Title + " " + p.LocalPath) {
			hits = append(hits, hit{"project:" + p.ProjectID, p.Title, projectsURI, p.LocalPath})
		}
	}
	for i, g := range bar.groups() {
		for _, row := range g.chats(true) {
			if matches(row.Title) {
				hits = append(hits, hit{"chat:" + row.ChatID, row.Title, chatURI(row.ChatID), fmt.Sprintf("In %s, %s", projects[i].Title, row.Status)})
			}
		}
	}
	return struct {
		Results []hit `json:"results"`
		Omitted int   `json:"omitted,omitzero"`
	}{hits[:min(len(hits), maxSearchResults)], max(len(hits)-maxSearchResults, 0)}, nil
}

type document struct {
	ID       string `json:"id"`
	Title    string `json:"title"`
	Text     string `json:"text"`
	URL      string `json:"url"`
	Metadata any    `json:"metadata"`
}

func (c *call) fetch(ctx context.Context, args object) (any, error) {
	switch kind, id, _ := strings.Cut(args.text("id"), ":"); kind {
	case "chat":
		return c.fetchChat(ctx, id)
	case "project":
		return c.fetchProject(ctx, id)
	}
	return nil, notFound{"Document", args.text("id"), "ids look like chat:ID or project:ID, as search gives them"}
}

func (c *call) fetchChat(ctx context.Context, id string) (any, error) {
	about, err := c.chat(ctx, id, 200)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, item := range items(about.entries()) {
		switch item.Kind {
		case kindPrompt:
			lines = append(lines, "User: "+item.Text)
		case kindText:
			lines = append(lines, "Agent: "+item.Text)
		}
	}
	return document{"chat:" + id, about.Runtime.Title, strings.Join(lines, "\n\n"), chatURI(id), struct {
		ChatID    string `json:"chatId"`
		ProjectID string `json:"projectId"`
		Status    string `json:"status"`
		HasOlder  bool   `json:"hasOlder"`
	}{id, about.Runtime.ProjectID, about.Runtime.Status, about.History.HasOlder}}, nil
}

func (c *call) fetchProject(ctx context.Context, id string) (any, error) {
	c.ref("projectId", id)
	bar, projects, err := c.projects(ctx)
	if err != nil {
		return nil, err
	}
	g, err := bar.project(id)
	if err != nil {
		return nil, err
	}
	p := projects[slices.IndexFunc(projects, func(p projectRow) bool { return p.ProjectID == id })]
	lines := []string{fmt.Sprintf("%s, in %s. Chats: %d.", p.Title, p.LocalPath, p.ChatCount)}
	for _, row := range g.Chats {
		lines = append(lines, fmt.Sprintf("chat:%s (%s) %s", row.ChatID, row.Status, row.Title))
	}
	return document{"project:" + id, p.Title, strings.Join(lines, "\n"), projectsURI, p}, nil
}
