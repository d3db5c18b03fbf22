package grants

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const maxLinks = 40 // as in Linux

// route is how a path resolves.
type route struct {
	end     string   // it need not exist
	folders []string // passed on the way
	links   []string // followed on the way
}

// follow is [filepath.EvalSymlinks] that keeps each step, and goes on past what does not exist.
func follow(path string) route {
	r := route{end: "/"}
	for left := strings.Split(path, "/"); len(left) > 0; {
		name := left[0]
		if left = left[1:]; name == "" || name == "." {
			continue
		}
		r.folders = append(r.folders, r.end)
		next := filepath.Join(r.end, name)
		target, err := os.Readlink(next)
		if err != nil || len(r.links) == maxLinks {
			r.end = next
			continue
		}
		r.links = append(r.links, next)
		if left = append(strings.Split(target, "/"), left...); filepath.IsAbs(target) {
			r.end = "/"
		}
	}
	return r
}

func (p *protected) add(path string) (end string) {
	r := follow(path)
	p.paths = append(p.paths, r.end)
	p.steps = append(append(p.steps, r.folders...), r.links...)
	return r.end
}

// addTree also protects what the links in a folder lead to, except in the folder to skip.
func (p *protected) addTree(path, skip string) {
	_ = filepath.WalkDir(p.add(path), func(inner string, entry fs.DirEntry, err error) error {
		switch {
		case inner == skip:
			return fs.SkipDir
		case err == nil && entry.Type()&fs.ModeSymlink != 0:
			p.add(inner)
		}
		return nil
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func hasOtherNames(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && !info.IsDir() && stat.Nlink > 1
}

func isSameFile(info fs.FileInfo, path string) bool {
	other, err := os.Stat(path)
	return err == nil && os.SameFile(info, other)
}

// matches lists the entries of a folder that fit any of the patterns, which are separated by spaces.
func matches(folder, patterns string) (paths []string) {
	for pattern := range strings.FieldsSeq(patterns) {
		names, _ := fs.Glob(os.DirFS(folder), pattern) // the patterns are constants
		for _, name := range names {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}
