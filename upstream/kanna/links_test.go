package kanna

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func TestAFolderThatCannotBeSeenIsClosedUnlessTrusted(t *testing.T) {
	u, k, p := withStandIn(t, kannatest.Options{})
	must(t, os.RemoveAll(p.Dir)) // as on another host
	read := args{"projectId": p.ID, "path": "README.md"}
	u.call("open_project", args{"localPath": p.Dir}, "projectId", p.ID)
	must(t, os.RemoveAll(p.Dir))
	before := len(k.Requests())
	u.fails("read_project_file", read, "trust_links")
	u.fails("upload_attachment", args{"projectId": p.ID, "fileName": "a", "contentBase64": "YQ=="}, "trust_links")
	u.fails("open_project", args{"localPath": filepath.Join(p.Dir, "sub")}, "trust_links")
	if len(k.Requests()) != before {
		t.Errorf("Kanna got %q", k.Requests()[before:])
	}
	connect(t, k.Kanna, func(o *Options) { o.TrustLinks = true }).fails("read_project_file", read, "Kanna answered: File not found")
}

func TestADiffStaysInsideTheProjectsFolder(t *testing.T) {
	u, repository := inProject(t)
	repository.InitGit()
	repository.Write("private.txt", "above")
	repository.Write("app/new.txt", "inside")
	must(t, os.Symlink("../private.txt", filepath.Join(repository.Dir, "app", "link.txt")))
	id := u.kanna.Command("project.open", args{"localPath": filepath.Join(repository.Dir, "app")}).Text("projectId")
	defer u.kanna.Command("project.remove", args{"projectId": id})
	diff := func(path string) args {
		return args{"type": "project.readDiffPatch", "params": args{"projectId": id, "path": path}}
	}
	u.fails("kanna_command", diff("private.txt"), "outside the project's folder")
	u.fails("kanna_command", diff("app/link.txt"), "symbolic link")
	mentions(t, u.call("kanna_command", diff("app/new.txt")).Text("patch"), "inside")
}
