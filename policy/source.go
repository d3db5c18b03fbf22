package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	policies "github.com/postern-mcp/postern/rego"
)

const (
	maxFileBytes = 4 << 20
	maxEntries   = 20_000 // files and folders of any kind under the paths

	shippedPrefix = "shipped:"
)

// source is one file of Rego.
type source struct {
	name     string // for messages
	root     string // the policy path that it was found under
	relative string // to that, in lower case
	text     string
	stock    bool // it is shipped, or replaces a file that is
}

// sources is what a load reads.
type sources struct {
	files     []source
	realPaths []string // of the team's files, with links resolved
	folders   []string // that were searched for them
	parents   []string // of the policy paths, which show when a path itself is swapped

	trial    *sources // these with the trial's files laid over them; nil if it has none
	trialErr error

	replaced  map[string]bool // the relative names that files read earlier have taken
	withTests bool
	entries   int
	visited   map[string]bool
}

// readSources reads the team's files and the shipped ones that they leave in
// place. With an error it still returns what it saw, which says where to watch.
func readSources(options Options, withTests bool) (*sources, error) {
	live := newSources(withTests)
	err := errors.Join(checkReplaceNames(options.Replace), live.readLayer(options.Paths, options.Replace), live.readShipped())

	trial := newSources(withTests)
	live.trialErr = errors.Join(trial.readLayer(options.Trial, options.Replace), checkApart(live, trial))
	live.folders = append(live.folders, trial.folders...)
	live.parents = append(live.parents, trial.parents...)
	live.realPaths = append(live.realPaths, trial.realPaths...)
	if len(trial.files) > 0 {
		for _, file := range live.files {
			if !trial.replaced[file.relative] {
				trial.files = append(trial.files, file)
			}
		}
		live.trial = trial
	}
	return live, err
}

func newSources(withTests bool) *sources {
	return &sources{withTests: withTests, replaced: map[string]bool{}, visited: map[string]bool{}}
}

// checkApart refuses a trial that would have an effect.
func checkApart(live, trial *sources) error {
	for _, path := range slices.Sorted(maps.Keys(trial.visited)) {
		if live.visited[path] {
			return fmt.Errorf("%s is also under policy.paths, so it is live; keep the trial in a folder of its own, outside those", path)
		}
	}
	return nil
}

func (s *sources) readLayer(paths, mayReplace []string) error {
	var errs []error
	for _, root := range paths {
		first := len(s.files)
		errs = append(errs, s.readRoot(filepath.Clean(root)))
		for i := first; i < len(s.files); i++ {
			s.files[i].root, s.replaced[s.files[i].relative] = root, true
		}
	}
	return errors.Join(append(errs, checkReplacements(s.files, mayReplace))...)
}

func (s *sources) readRoot(root string) error {
	if parent, err := realPath(filepath.Dir(root)); err == nil {
		s.parents = append(s.parents, parent)
	}
	info, err := os.Stat(root)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the policy path %s does not exist; check its spelling, or create it", root)
	case err != nil:
		return err
	case info.IsDir():
		return s.readFolder(root, "")
	}
	return s.readFile(root, filepath.Base(root), info)
}

func (s *sources) readFolder(folder, relative string) error {
	resolved, err := realPath(folder)
	if err != nil || s.visited[resolved] {
		return err
	}
	s.visited[resolved] = true
	s.folders = append(s.folders, resolved)
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	if s.entries += len(entries); s.entries > maxEntries {
		return fmt.Errorf("%s: the policy paths hold over %d files; give the policies a folder of their own", folder, maxEntries)
	}
	for _, entry := range entries {
		// Editors keep locks under such names, and Kubernetes the targets of its links.
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name, relative := filepath.Join(folder, entry.Name()), path.Join(relative, entry.Name())
		info, err := os.Stat(name)
		switch {
		case err != nil && !isRego(name) && entry.Type()&fs.ModeSymlink == 0:
			continue // another program's file, gone already
		case err != nil:
			return fmt.Errorf("%w; if it is a broken link, mend or remove it", err)
		case info.IsDir():
			err = s.readFolder(name, relative)
		case isRego(name):
			err = s.readFile(name, relative, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *sources) readFile(name, relative string, info fs.FileInfo) error {
	resolved, err := realPath(name)
	if err != nil || s.visited[resolved] || (isTest(name) && !s.withTests) {
		return err
	}
	s.visited[resolved] = true
	s.realPaths = append(s.realPaths, resolved)
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return fmt.Errorf("%s: a policy must be an ordinary file of at most %d MiB", name, maxFileBytes>>20)
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	if !utf8.Valid(text) {
		return fmt.Errorf("%s: the file is not UTF-8; save it as UTF-8", name)
	}
	s.add(name, relative, text)
	return nil
}

func (s *sources) readShipped() error {
	return walkShipped(func(name string) bool {
		return isRego(name) && !s.replaced[name] && (s.withTests || !isTest(name))
	}, func(name string, text []byte) error {
		s.add(shippedPrefix+name, name, text)
		return nil
	})
}

func (s *sources) add(name, relative string, text []byte) {
	clean := strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
	relative = strings.ToLower(relative)
	_, err := fs.Stat(policies.Files, relative)
	s.files = append(s.files, source{name: name, relative: relative, text: clean, stock: err == nil})
}

// digest is the same for the same policies, wherever they are kept.
func (s *sources) digest() string {
	parts := make([]string, 0, 2*len(s.files))
	for _, file := range s.files {
		parts = append(parts, file.relative, file.text)
	}
	return hashOf(parts...)
}

// wholeDigest changes with the trial too.
func (s *sources) wholeDigest() string {
	if s.trial == nil {
		return hashOf(s.digest(), fmt.Sprint(s.trialErr))
	}
	return hashOf(s.digest(), fmt.Sprint(s.trialErr), s.trial.digest())
}

func hashOf(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func walkShipped(wanted func(name string) bool, visit func(name string, text []byte) error) error {
	return fs.WalkDir(policies.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !wanted(name) {
			return err
		}
		text, err := policies.Files.ReadFile(name)
		if err != nil {
			return err
		}
		if err := visit(name, text); err != nil {
			return fmt.Errorf("shipped:%s: %w", name, err)
		}
		return nil
	})
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func isShipped(name string) bool { return strings.HasPrefix(name, shippedPrefix) }
func isRego(name string) bool    { return strings.HasSuffix(strings.ToLower(name), ".rego") }
func isTest(name string) bool    { return strings.HasSuffix(strings.ToLower(name), "_test.rego") }
