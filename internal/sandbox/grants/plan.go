package grants

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Request is what a child's configuration says. Its paths are absolute.
type Request struct {
	Program  string   // as found on PATH
	Args     []string // after the program
	Env      []string // NAME=value, from the configuration
	Dir      string
	DirNamed bool // by the configuration, and not by default
	Home     string

	Read, Write []string
	// Extra is read-only, and passed over if it is missing.
	Extra []string
	Own   Own
}

// Own is Postern's own files, which no grant opens.
type Own struct {
	Hidden   []string
	ReadOnly []string
}

// systemPaths, below "/", are what programs need to run, resolve names and check certificates.
const systemPaths = `usr bin sbin lib lib32 lib64 nix/store gnu/store snap opt/google/chrome* opt/microsoft/msedge*
	proc sys/devices/system/cpu sys/fs/cgroup sys/kernel/mm/transparent_hugepage dev/random dev/urandom dev/zero
	etc/ssl/certs etc/ssl/cert.pem etc/ssl/*.cnf etc/pki/tls/certs etc/pki/tls/*.cnf etc/pki/ca-trust etc/ca-certificates etc/crypto-policies
	etc/resolv.conf etc/hosts etc/host.conf etc/nsswitch.conf etc/gai.conf etc/services etc/protocols
	etc/passwd etc/group etc/localtime etc/timezone etc/locale.alias etc/mime.types etc/*-release etc/debian_version
	etc/ld.so.* etc/ld-musl-* etc/gitconfig etc/fonts etc/chromium etc/chromium.d etc/opt/chrome etc/java* etc/python3* var/cache/fontconfig`

// systemFolders are read-only even where a command names a path in them.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix", "/gnu", "/snap", "/boot"}

// Plan looks at the file system as it is now. It fails only if a path in Read or Write is Postern's own.
func Plan(r Request) (*Set, error) {
	s := &Set{home: follow(r.Home).end}
	for _, path := range r.Own.Hidden {
		s.hidden.addTree(path, filepath.Dir(s.home))
	}
	for _, path := range r.Own.ReadOnly {
		s.readOnly.add(path)
	}
	s.hidden.add(filepath.Dir(s.home)) // the other children's
	for _, path := range matches("/", systemPaths) {
		s.add(Grant{Path: path, System: true})
	}
	s.add(Grant{Path: os.DevNull, Write: true, System: true})
	s.Grants = append(s.Grants, Grant{Path: s.home, Write: true, folder: true})

	var wanted []Grant
	for i, path := range slices.Concat(r.Read, r.Write) {
		if s.hidden.has(follow(path).end) {
			return nil, fmt.Errorf("%s is one of Postern's own files, which no child may use; take it out of sandbox", path)
		}
		if !exists(path) {
			s.Notes = append(s.Notes, path+" does not exist")
		}
		wanted = append(wanted, Grant{Path: path, Write: i >= len(r.Read)})
	}
	code, data := r.named()
	for _, path := range slices.Concat(code, r.Extra) {
		if exists(path) {
			wanted = append(wanted, Grant{Path: path})
		}
	}
	for _, path := range data {
		wanted = append(wanted, Grant{Path: path, Write: r.mayWrite(path)})
	}
	s.addUnlessRedirected(wanted, r.writable(data))
	s.tidy()
	return s, nil
}

// mayWrite judges a path that the command, env or dir names.
func (r Request) mayWrite(path string) bool {
	end := follow(path).end
	askedReadOnly := slices.ContainsFunc(r.Read, func(read string) bool { return follow(read).end == end })
	// A folder under /usr or /etc that is named as dir is the server's own, as /usr/src/app is in a container.
	isSystem := withinAny(end, kernelFolders) || withinAny(end, systemFolders) && (path != r.Dir || slices.Contains(systemFolders, end))
	// "/" holds the system's folders, and is often only a URL's path.
	return !askedReadOnly && !isSystem && end != "/"
}

// writable lists where the child may write, given the paths that are named as data.
func (r Request) writable(data []string) (paths []string) {
	data = slices.DeleteFunc(slices.Clone(data), func(path string) bool { return !r.mayWrite(path) })
	for _, path := range slices.Concat([]string{r.Home}, r.Write, data) {
		paths = append(paths, follow(path).end)
	}
	return paths
}

// canReplace reports whether a child with these writable paths could have put a file or a link there.
func canReplace(path string, writable []string) bool {
	return slices.ContainsFunc(writable, func(w string) bool { return within(path, w) || isCompanion(path, w) && !isFolder(w) })
}

func (s *Set) add(g Grant) {
	g.Path = follow(g.Path).end
	g.folder = isFolder(g.Path)
	if !s.hidden.has(g.Path) {
		s.Grants = append(s.Grants, g)
	} else if !g.System {
		s.Notes = append(s.Notes, g.Path+" is not granted, because it is one of Postern's own files")
	}
}

// addUnlessRedirected follows no link that the child could have made, to widen its own grants at its next start.
func (s *Set) addUnlessRedirected(wanted []Grant, writable []string) {
	for _, g := range wanted {
		r := follow(g.Path)
		if i := slices.IndexFunc(r.links, func(link string) bool { return canReplace(link, writable) }); i < 0 {
			s.add(g)
		} else if !withinAny(r.end, writable) {
			s.Notes = append(s.Notes, fmt.Sprintf("the link %s is not followed, because the child can change it; name its target", r.links[i]))
		}
	}
}

// tidy drops each grant that another includes.
func (s *Set) tidy() {
	rank := func(g Grant) int {
		if g.Write {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s.Grants, func(a, b Grant) int { return cmp.Or(strings.Compare(a.Path, b.Path), rank(a)-rank(b)) })
	var kept []Grant
	for _, g := range s.Grants {
		if g.Path == s.home || !slices.ContainsFunc(kept, func(k Grant) bool { return (k.Write || !g.Write) && k.covers(g.Path, Read) }) {
			kept = append(kept, g)
		}
	}
	s.Grants = kept
	slices.Sort(s.Notes)
	s.Notes = slices.Compact(s.Notes)
}
