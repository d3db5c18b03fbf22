package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	policies "github.com/postern-mcp/postern/rego"
)

const (
	maxRegoBytes = 4 << 20
	maxDataBytes = 16 << 20
	maxEntries   = 20_000 // files and folders of any kind under the paths, or in a bundle
)

// HelpersForOPA is where a team's folder may have a copy of postern.testing, for
// `opa test`. Postern skips it, since the shipped one follows later versions.
const HelpersForOPA = "opa/postern_testing_test.rego"

// Layer says where a file of the policy comes from.
type Layer string

// A folder is any of [Options.Paths] and [Options.Trial].
const (
	ShippedLayer Layer = "shipped"
	FolderLayer  Layer = "folder"
	BundleLayer  Layer = "bundle"
)

// tree is files of one layer.
type tree struct {
	fs.FS
	layer Layer
	dir   string // on disk, for a folder
	root  string // the policy path, for a folder
}

// nameOf is how messages name a file.
func (t tree) nameOf(relative string) string {
	if t.layer == FolderLayer {
		return filepath.Join(t.dir, relative)
	}
	return string(t.layer) + ":" + relative
}

// named puts the whole name into an error of the file system.
func (t tree) named(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", t.nameOf(failure.Path), failure.Err)
	}
	return err
}

// reader gathers the Rego and the data of trees. After an error it still has what it saw, which says where to watch.
type reader struct {
	files     []source
	realPaths []string // of the files on disk, with links resolved
	folders   []string // that were searched for them
	parents   []string // of the policy paths, which show when a path itself is swapped

	withTests bool
	entries   int
	visited   map[string]bool // on disk
}

func newReader(withTests bool) *reader {
	return &reader{withTests: withTests, visited: map[string]bool{}}
}

func (r *reader) readPaths(paths []string) (err error) {
	for _, root := range paths {
		err = errors.Join(err, r.readPath(root))
	}
	return err
}

func (r *reader) readPath(root string) error {
	clean := filepath.Clean(root)
	if parent, err := realPath(filepath.Dir(clean)); err == nil {
		r.parents = append(r.parents, parent)
	}
	info, err := os.Stat(clean)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the policy path %s does not exist; check its spelling, or create it", clean)
	case err != nil:
		return err
	case info.IsDir():
		return r.readFolder(tree{os.DirFS(clean), FolderLayer, clean, root}, ".")
	}
	dir := filepath.Dir(clean)
	return r.readFile(tree{os.DirFS(dir), FolderLayer, dir, root}, filepath.Base(clean), info)
}

// visit notes a place on disk in a list, and reports whether it is new: links may lead there twice.
func (r *reader) visit(t tree, relative string, list *[]string) (bool, error) {
	if t.layer != FolderLayer {
		return true, nil
	}
	resolved, err := realPath(t.nameOf(relative))
	if err != nil || r.visited[resolved] {
		return false, err
	}
	r.visited[resolved], *list = true, append(*list, resolved)
	return true, nil
}

func (r *reader) readFolder(t tree, folder string) error {
	if isNew, err := r.visit(t, folder, &r.folders); !isNew {
		return err
	}
	entries, err := fs.ReadDir(t.FS, folder)
	if err != nil {
		return t.named(err)
	}
	if r.entries += len(entries); r.entries > maxEntries {
		return fmt.Errorf("%s: the policy paths hold over %d files; give the policies a folder of their own", t.nameOf(folder), maxEntries)
	}
	for _, entry := range entries {
		// Editors keep locks under such names, and Kubernetes the targets of its links.
		if t.layer == FolderLayer && strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := path.Join(folder, entry.Name())
		info, err := fs.Stat(t.FS, name)
		switch {
		case err != nil && !isPolicy(name) && (entry.Type().IsRegular() || entry.IsDir() && errors.Is(err, fs.ErrNotExist)):
			continue // another program's, and gone already
		case err != nil:
			return fmt.Errorf("%w; if it is a broken link, mend or remove it", t.named(err))
		case info.IsDir():
			err = r.readFolder(t, name)
		case isPolicy(name):
			err = r.readFile(t, name, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readFile(t tree, name string, info fs.FileInfo) error {
	if isTest(name) && !r.withTests || strings.HasSuffix("/"+name, "/"+HelpersForOPA) {
		return nil
	}
	if isNew, err := r.visit(t, name, &r.realPaths); !isNew {
		return err
	}
	most := int64(maxRegoBytes)
	if isData(name) {
		most = maxDataBytes
	}
	if !info.Mode().IsRegular() || info.Size() > most {
		return fmt.Errorf("%s: a policy must be an ordinary file of at most %d MiB", t.nameOf(name), most>>20)
	}
	text, err := fs.ReadFile(t.FS, name)
	if err != nil {
		return t.named(err)
	}
	if !utf8.Valid(text) {
		return fmt.Errorf("%s: the file is not UTF-8; save it as UTF-8", t.nameOf(name))
	}
	file := source{name: t.nameOf(name), layer: t.layer, root: t.root, path: name, relative: strings.ToLower(name)}
	file.text = strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
	_, err = fs.Stat(policies.Files, file.relative)
	file.stock = err == nil
	r.files = append(r.files, file)
	return nil
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func isShipped(name string) bool { return strings.HasPrefix(name, shippedPrefix) }
func isPolicy(name string) bool  { return isRego(name) || isData(name) }
func isRego(name string) bool    { return strings.HasSuffix(strings.ToLower(name), ".rego") }
func isTest(name string) bool    { return strings.HasSuffix(strings.ToLower(name), "_test.rego") }

// isData knows the names that OPA does: https://www.openpolicyagent.org/docs/management-bundles#bundle-file-format
func isData(name string) bool {
	base := strings.ToLower(filepath.Base(name))
	return base == "data.json" || base == "data.yaml" || base == "data.yml"
}
