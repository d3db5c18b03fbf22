package kannatest

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type project struct {
	id, dir, title string
	starred        bool
	refreshed      bool // its git status is unknown until then
}

func (s *StandIn) findProject(id string) *project {
	if i := slices.IndexFunc(s.projects, func(p *project) bool { return p.id == id }); i >= 0 {
		return s.projects[i]
	}
	return nil
}

func (s *StandIn) project(params Value) *project {
	p := s.findProject(params.Text("projectId"))
	if p == nil {
		panic(thrown("Project not found"))
	}
	return p
}

func (s *StandIn) projectCommand(name string, params Value) (any, bool) {
	switch name {
	case "project.open", "project.create":
		dir := strings.TrimSpace(params.Text("localPath"))
		if dir == "~" || strings.HasPrefix(dir, "~/") {
			dir = s.Home + dir[1:]
		}
		dir = filepath.Clean(dir)
		if !filepath.IsAbs(dir) {
			panic(thrown("Project path is required"))
		}
		if os.MkdirAll(dir, 0o755) != nil { // any folder is taken, and a missing one is made
			panic(thrown("EEXIST: file already exists, mkdir '" + dir + "'"))
		}
		if i := slices.IndexFunc(s.projects, func(p *project) bool { return p.dir == dir }); i >= 0 {
			return Object{"projectId": s.projects[i].id}, true
		}
		p := &project{id: rand.Text(), dir: dir, title: cmp.Or(params.Text("title"), filepath.Base(dir))}
		s.projects = append(s.projects, p)
		return Object{"projectId": p.id}, true
	case "project.setStar":
		s.project(params).starred = params.Text("starred") == "true"
	case "project.remove":
		gone := s.project(params)
		s.projects = slices.DeleteFunc(s.projects, func(p *project) bool { return p == gone })
	default:
		return nil, false
	}
	return nothing{}, true
}

// sidebar has the projects' ids and no titles.
func (s *StandIn) sidebar() Object {
	groups := map[bool][]Object{true: {}, false: {}}
	for _, p := range s.projects {
		rows := map[bool][]Object{false: {}}
		for _, c := range s.chats {
			if c.project == p {
				row := Object{"chatId": c.id, "title": c.title, "status": c.status, "unread": false, "localPath": p.dir}
				if n := len(c.entries); n > 0 {
					row["lastMessageAt"] = c.entries[n-1]["createdAt"]
				}
				rows[c.archived] = append(rows[c.archived], row)
			}
		}
		group := Object{"groupKey": p.id, "localPath": p.dir, "chats": rows[false]}
		if rows[true] != nil {
			group["archivedChats"] = rows[true]
		}
		groups[p.starred] = append(groups[p.starred], group)
	}
	return Object{"starredProjectGroups": groups[true], "projectGroups": groups[false], "stacks": []any{}}
}

// localProjects has the projects' titles and no ids.
func (s *StandIn) localProjects() Object {
	projects := []Object{}
	for _, p := range s.projects {
		projects = append(projects, Object{"localPath": p.dir, "title": p.title, "source": "saved"})
	}
	return Object{"machine": Object{"id": "local", "displayName": "example-host", "platform": "linux", "homeDir": s.Home}, "projects": projects}
}
