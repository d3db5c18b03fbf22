package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	policies "github.com/postern-mcp/postern/rego"
)

const shippedPrefix = string(ShippedLayer) + ":"

// source is one file of Rego or of data.
type source struct {
	name     string // for messages
	layer    Layer
	root     string // the policy path that it was found under
	path     string // below that
	relative string // the same in lower case, by which it replaces another
	text     string
	stock    bool // it is shipped, or replaces a file that is
	onTrial  bool
}

// sources is the layers of one load, laid over each other.
type sources struct {
	files     []source // of Rego
	dataFiles []source
	disk      *snapshot
	bundle    *Bundle // nil if there is none

	trial    *sources // these with the trial's files laid over them; nil if it has none
	trialErr error
}

// snapshot is the policy's folders at one moment.
type snapshot struct {
	live, trial *reader
	trialErr    error
}

// readSources reads the team's files and the shipped ones that they leave in
// place. With an error it still returns what it saw, which says where to watch.
func readSources(options Options, withTests bool) (*sources, error) {
	disk := &snapshot{live: newReader(withTests), trial: newReader(withTests)}
	err := errors.Join(checkReplaceNames(options.Replace), disk.live.readPaths(options.Paths))
	disk.trialErr = errors.Join(disk.trial.readPaths(options.Trial), checkApart(disk.live, disk.trial))
	var bundle *Bundle
	var bundleErr error
	if options.Bundle != nil {
		bundle, bundleErr = options.Bundle()
	}
	found, layErr := disk.with(bundle, options.Replace)
	return found, errors.Join(err, bundleErr, layErr)
}

// with lays the folders and a bundle over the shipped files.
func (s *snapshot) with(bundle *Bundle, mayReplace []string) (*sources, error) {
	own := s.live.files
	if bundle != nil {
		own = slices.Concat(own, bundle.files)
	}
	all := layOver(own, shippedFiles())
	if !s.live.withTests {
		all = slices.DeleteFunc(all, func(file source) bool { return isTest(file.name) })
	}
	found := s.sourcesOf(all, bundle)
	found.trialErr = errors.Join(s.trialErr, checkReplacements(s.trial.files, mayReplace))
	if tried := slices.Clone(s.trial.files); len(tried) > 0 {
		for i := range tried {
			tried[i].onTrial = true
		}
		found.trial = s.sourcesOf(layOver(tried, all), bundle)
	}
	return found, checkReplacements(own, mayReplace)
}

func (s *snapshot) sourcesOf(files []source, bundle *Bundle) *sources {
	found := &sources{disk: s, bundle: bundle}
	for _, file := range files {
		if isData(file.path) {
			found.dataFiles = append(found.dataFiles, file)
		} else {
			found.files = append(found.files, file)
		}
	}
	return found
}

// layOver returns the upper files, and the lower ones that none of them replaces. A bundle's
// builder joins all its data into one file, so that file is never replaced as a whole.
func layOver(upper, lower []source) []source {
	taken := map[string]bool{}
	for _, file := range upper {
		taken[file.relative] = true
	}
	return slices.Concat(upper, slices.DeleteFunc(slices.Clone(lower), func(file source) bool {
		return taken[file.relative] && (file.layer != BundleLayer || !isData(file.path))
	}))
}

var shippedFiles = sync.OnceValue(func() []source {
	r := newReader(true)
	if err := r.readFolder(tree{FS: policies.Files, layer: ShippedLayer}, "."); err != nil {
		panic(err) // the files are part of the program
	}
	return r.files
})

// checkApart refuses a trial that would have an effect.
func checkApart(live, trial *reader) error {
	for _, path := range slices.Sorted(maps.Keys(trial.visited)) {
		if live.visited[path] {
			return fmt.Errorf("%s is also under policy.paths, so it is live; keep the trial in a folder of its own, outside those", path)
		}
	}
	return nil
}

// digest is the same for the same Rego, wherever it is kept.
func (s *sources) digest() string { return digestOfFiles(s.files) }

// wholeDigest changes with the data and the trial too.
func (s *sources) wholeDigest() string {
	parts := []string{s.digest(), digestOfFiles(s.dataFiles), fmt.Sprint(s.trialErr)}
	if s.trial != nil {
		parts = append(parts, s.trial.wholeDigest())
	}
	return hashOf(parts...)
}

func digestOfFiles(files []source) string {
	parts := make([]string, 0, 2*len(files))
	for _, file := range files {
		parts = append(parts, file.relative, file.text)
	}
	return hashOf(parts...)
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
