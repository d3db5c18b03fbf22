package kanna

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// checkLinks refuses a path that a symbolic link leads out of a project. Policy
// judges a path as it is written, while Kanna follows links, and a cloned
// repository can bring any link. Kanna does not tell of them, so this looks at the disk.
func (a *adapter) checkLinks(folder, relative string) error {
	root, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return a.cannotSee(folder)
	}
	at := root
	for part := range strings.SplitSeq(relative, "/") {
		at = filepath.Join(at, part)
		info, err := os.Lstat(at)
		if errors.Is(err, fs.ErrPermission) {
			return a.cannotSee(filepath.Dir(at))
		}
		if err != nil {
			return nil // Kanna reports or creates what is missing
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		if at, err = filepath.EvalSymlinks(at); err != nil || !leadsTo(root, at) {
			return fmt.Errorf("%s is a symbolic link that leads out of the project's own files, and is not followed", clip(part, 300))
		}
	}
	return nil
}

func (a *adapter) cannotSee(folder string) error {
	if a.options.TrustLinks {
		return nil
	}
	return fmt.Errorf("the folder %s is gone, on another host or closed to Postern, which so cannot tell whether a symbolic link leads out of it. "+
		"Let Postern's user read the folder, or set the upstream's trust_links to true", clip(folder, 300))
}

// leadsTo reports whether a link may lead to the target. Hidden folders are
// left out, since policy may guard them by name, as it does .git.
func leadsTo(root, target string) bool {
	relative, err := filepath.Rel(root, target)
	return err == nil && (relative == "." || !strings.Contains("/"+filepath.ToSlash(relative), "/."))
}

// checkProjectFolder keeps a link inside one project from being opened as another,
// and Kanna from making a folder that was only to be opened.
func (c *call) checkProjectFolder(ctx context.Context, localPath string, mustExist bool) error {
	bar, err := c.sidebar(ctx)
	if err != nil {
		return err
	}
	localPath = strings.TrimSpace(localPath) // as Kanna does
	if rest, ok := strings.CutPrefix(localPath+"/", "~/"); ok {
		h, err := c.host(ctx)
		if err != nil {
			return err
		}
		localPath = filepath.Join(h.Machine.HomeDir, rest)
	}
	if slices.ContainsFunc(bar.groups(), func(g group) bool { return g.LocalPath == filepath.Clean(localPath) }) {
		return nil // it is open already
	}
	for _, g := range bar.groups() {
		if relative, err := filepath.Rel(g.LocalPath, localPath); err == nil && filepath.IsLocal(relative) {
			if err := c.checkLinks(g.LocalPath, filepath.ToSlash(relative)); err != nil {
				return err
			}
		}
	}
	if mustExist {
		return c.checkFolderExists(ctx, localPath)
	}
	return nil
}

// checkFolderExists asks the one route that tells a folder from nothing. No file's content is passed on.
func (c *call) checkFolderExists(ctx context.Context, folder string) error {
	answer, err := c.client.do(ctx, webRequest{method: http.MethodGet, route: "local-file?path=" + url.QueryEscape(folder), limit: 100})
	if err != nil {
		return err
	}
	if _, err := answer.json(); errors.Is(err, refusal("Not a file")) {
		return nil
	}
	return notFound{"Folder", folder, "check the spelling, or call create_project to make it"}
}

func (c *call) checkDiffLinks(ctx context.Context, about *chat, params object) error {
	name := strings.ReplaceAll(params.text("path"), `\`, "/")
	if about != nil {
		// Kanna reads the chat's folder, while policy judged the project's.
		if about.Runtime.ProjectID != params.text("projectId") {
			return errors.New("that chat belongs to another project; give its own projectId, which get_chat names")
		}
		return c.checkRepositoryPath(about.Runtime.LocalPath, name)
	}
	project, err := c.project(ctx, params.text("projectId"))
	if err != nil {
		return err
	}
	return c.checkRepositoryPath(project.LocalPath, name)
}

// checkRepositoryPath takes a path from the top of the git repository, which may lie above the project's folder.
func (a *adapter) checkRepositoryPath(folder, name string) error {
	root, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return a.cannotSee(folder)
	}
	for top := root; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			if name, _ = filepath.Rel(root, filepath.Join(top, name)); !filepath.IsLocal(name) {
				return errors.New("that file is in the project's git repository, but outside the project's folder")
			}
			break
		}
		if top == filepath.Dir(top) {
			break
		}
	}
	return a.checkLinks(root, name)
}
