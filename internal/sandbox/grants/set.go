// Package grants works out which paths a child may use. It enforces nothing.
//
// Every path in a [Set] is absolute, clean and free of symbolic links.
package grants

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Access is what a child wants of a path.
type Access int

// Each access includes those before it.
const (
	Read    Access = iota // and execute
	Write                 // its content or attributes
	Replace               // create, remove or rename it
)

// Grant opens a path, and all below it.
type Grant struct {
	Path   string
	Write  bool
	System bool // every child has it

	folder bool // it was one when the child started
}

// Set is all that one child may use.
type Set struct {
	Grants []Grant
	// Notes tell of paths that were named and not granted.
	Notes []string

	home             string
	hidden, readOnly protected
}

// protected is some of Postern's own files.
type protected struct {
	paths []string
	// steps are the folders and links that lead to them. To replace one is to replace the file.
	steps []string
}

// kernelFolders are not part of a grant of "/": they lead to raw disks and to other processes.
var kernelFolders = []string{"/proc", "/sys", "/dev"}

// Allows reports whether the child may use a path.
func (s *Set) Allows(path string, access Access) bool {
	granted := slices.ContainsFunc(s.Grants, func(g Grant) bool { return g.covers(path, access) })
	switch {
	case !granted:
		return false
	case within(path, s.home):
		return access < Replace || path != s.home
	case s.hidden.has(path):
		return false
	}
	return access == Read || !s.readOnly.has(path) && !s.hidden.leadsThrough(path) && !s.readOnly.leadsThrough(path)
}

func (g Grant) covers(path string, access Access) bool {
	switch {
	case access > Read && (!g.Write || g.System && access == Replace):
		return false
	case g.Path == "/" && withinAny(path, kernelFolders):
		return false
	case g.folder:
		return within(path, g.Path) && (access < Replace || path != g.Path)
	}
	// A file is saved by way of a temporary one, and a database has a journal.
	return within(path, g.Path) || g.Write && !g.System && isCompanion(path, g.Path)
}

// ByName reports whether a path is granted in a way that Landlock cannot hold.
// Landlock knows files by inode, and cannot leave anything out of a folder.
func (s *Set) ByName(path string) bool {
	return slices.ContainsFunc(s.Grants, func(g Grant) bool {
		return g.covers(path, Read) && (!g.folder || s.leavesOut(g))
	})
}

// IsGrant reports whether a grant names exactly this path.
func (s *Set) IsGrant(path string) bool {
	return slices.ContainsFunc(s.Grants, func(g Grant) bool { return g.Path == path })
}

func (s *Set) leavesOut(g Grant) bool {
	return s.hidden.leadsThrough(g.Path) || g.Write && s.readOnly.leadsThrough(g.Path)
}

// LeftOut lists Postern's files that are hidden inside a grant.
func (s *Set) LeftOut() []string {
	return slices.DeleteFunc(slices.Clone(s.hidden.paths), func(path string) bool {
		inAnother := slices.ContainsFunc(s.hidden.paths, func(other string) bool { return other != path && within(path, other) })
		return inAnother || !exists(path) || !slices.ContainsFunc(s.Grants, func(g Grant) bool { return g.covers(path, Read) })
	})
}

// Whole breaks the grants into files and folders that have nothing protected below them.
func (s *Set) Whole() []Grant {
	var whole []Grant
	var add func(Grant)
	add = func(g Grant) {
		if !s.leavesOut(g) {
			if g.Write && s.Allows(g.Path, Write) || !g.Write && s.Allows(g.Path, Read) {
				whole = append(whole, g)
			}
			return
		}
		entries, _ := os.ReadDir(g.Path) // what Postern cannot list, the child cannot have
		for _, entry := range entries {
			if path := filepath.Join(g.Path, entry.Name()); entry.Type()&os.ModeSymlink == 0 && g.covers(path, Read) {
				add(Grant{Path: path, Write: g.Write})
			}
		}
	}
	for _, g := range s.Grants {
		add(g)
		if g.Write && s.leavesOut(g) {
			add(Grant{Path: g.Path})
		}
	}
	return whole
}

// has ignores letter case, as some file systems do, and knows a hard link and an editor's backup.
func (p protected) has(path string) bool {
	lower := strings.ToLower(path)
	info, err := os.Lstat(path)
	linked := err == nil && hasOtherNames(info)
	return slices.ContainsFunc(p.paths, func(own string) bool {
		if folded := strings.ToLower(own); within(lower, folded) || isCompanion(lower, folded) {
			return true
		}
		return linked && isSameFile(info, own)
	})
}

func (p protected) leadsThrough(path string) bool {
	return slices.ContainsFunc(p.steps, func(step string) bool { return strings.EqualFold(step, path) })
}

// isCompanion knows notes.db-wal, notes.db.tmp, notes.db~ and .notes.db.swp as companions of notes.db.
func isCompanion(path, file string) bool {
	name, other := filepath.Base(file), filepath.Base(path)
	prefix, _, found := strings.Cut(other, name)
	return found && strings.Trim(prefix, ".#") == "" && filepath.Ext(strings.TrimLeft(name, ".")) != "" && filepath.Dir(path) == filepath.Dir(file)
}

func within(path, folder string) bool {
	rest, found := strings.CutPrefix(path, folder)
	return found && folder != "" && (rest == "" || rest[0] == '/' || folder == "/")
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

// Exposes reports whether the set opens any part of files that it was not planned to protect.
func (s *Set) Exposes(own Own) bool {
	var hidden, readOnly protected
	for _, path := range own.Hidden {
		hidden.addTree(path, filepath.Dir(s.home))
	}
	for _, path := range own.ReadOnly {
		readOnly.add(path)
	}
	allows := func(access Access, paths ...[]string) bool {
		return slices.ContainsFunc(slices.Concat(paths...), func(path string) bool { return s.Allows(path, access) })
	}
	return allows(Read, hidden.paths) || allows(Replace, hidden.steps, readOnly.steps, readOnly.paths) ||
		slices.ContainsFunc(s.Grants, func(g Grant) bool { return g.Path != s.home && hidden.has(g.Path) })
}
