package kannatest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// git runs git in a project that must be a repository.
func (p *project) git(args ...string) string {
	if !p.isRepository() {
		panic(thrown("Project is not in a git repository"))
	}
	output, err := git(p.dir, args...)
	if err != nil {
		panic(thrown(err.Error()))
	}
	return output
}

func (p *project) isRepository() bool {
	_, err := git(p.dir, "rev-parse", "--show-toplevel") // which may be above the project
	return err == nil
}

func (p *project) branch() string { return p.git("branch", "--show-current") }

func (p *project) changedFiles() (paths []string) {
	for line := range strings.Lines(p.git("status", "--porcelain", "--untracked-files=all")) {
		paths = append(paths, strings.TrimSpace(line[3:]))
	}
	return paths
}

func (p *project) mustHaveChanged(path string) string {
	if !slices.Contains(p.changedFiles(), path) {
		panic(thrown("File is no longer changed: " + path))
	}
	return path
}

func (s *StandIn) gitSnapshot(topic Value) Object {
	p, files := s.findProject(topic.Text("projectId")), []Object{}
	switch {
	case p == nil:
		return nil
	case !p.refreshed:
		return Object{"status": "unknown", "files": files}
	case !p.isRepository():
		return Object{"status": "no_repo", "files": files}
	}
	for _, path := range p.changedFiles() {
		files = append(files, Object{"path": path})
	}
	return Object{"status": "ready", "branchName": p.branch(), "files": files}
}

// gitCommand reports some failures as errors, and others as a result with ok:false.
func (s *StandIn) gitCommand(name string, params Value) (any, bool) {
	switch name {
	case "chat.refreshDiffs":
		s.chat(params).project.refreshed = true
		return nothing{}, true
	case "chat.initGit":
		p := s.chat(params).project
		if _, err := git(p.dir, "init"); err != nil {
			panic(thrown(err.Error()))
		}
		return Object{"ok": true, "branchName": p.branch()}, true
	case "project.readDiffPatch":
		p := s.project(params)
		content, _ := os.ReadFile(filepath.Join(p.git("rev-parse", "--show-toplevel"), p.mustHaveChanged(params.Text("path"))))
		return Object{"patch": "+" + string(content)}, true
	case "chat.commitDiffs":
		p := s.chat(params).project
		for _, path := range params.List("paths") {
			p.git("add", "--", p.mustHaveChanged(path.String()))
		}
		if _, err := git(p.dir, "commit", "-m", params.Text("summary")); err != nil {
			return Object{"ok": false, "mode": params.Text("mode"), "phase": "commit", "title": "Commit failed", "detail": err.Error()}, true
		}
		return Object{"ok": true, "mode": params.Text("mode"), "branchName": p.branch(), "pushed": false}, true
	case "chat.listBranches":
		p, local := s.chat(params).project, []Object{}
		for branch := range strings.FieldsSeq(p.git("branch", "--format=%(refname:short)")) {
			local = append(local, Object{"id": "local:" + branch, "kind": "local", "name": branch})
		}
		return Object{"currentBranchName": p.branch(), "local": local, "remote": []any{}, "pullRequests": []any{}}, true
	case "chat.checkoutBranch":
		p := s.chat(params).project
		if len(p.changedFiles()) > 0 && params.Text("bringChanges") != "true" {
			return Object{"ok": false, "cancelled": true, "title": "Branch switch cancelled", "message": "Your current changes were kept on the current branch."}, true
		}
		p.git("switch", "--", params.Text("branch.name"))
		return Object{"ok": true, "branchName": p.branch()}, true
	case "chat.syncBranch":
		p, action := s.chat(params).project, params.Text("action")
		if action == "publish" {
			p.git("push", "--set-upstream", "origin", p.branch())
		} else if _, err := git(p.dir, "rev-parse", "@{upstream}"); err != nil && action != "fetch" {
			return Object{"ok": false, "action": action, "message": "This branch does not have an upstream remote branch configured yet."}, true
		} else {
			p.git(action)
		}
		return Object{"ok": true, "action": action, "branchName": p.branch()}, true
	}
	return nil, false
}
