package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

const maxMistakes = 50

// source is one configuration being read, and the mistakes found in it so far.
type source struct {
	file      string
	dir       string            // where relative paths start
	lines     map[string]int    // by path
	paths     map[string]string // the value of each key that names a file or folder
	variables []variableUse
	flags     map[string]string
	mistakes  []mistake
	failed    map[string]bool

	secrets       func() (Secrets, error)
	sharedSecrets bool // a value came from a secrets file that anyone may read

	types       Types
	withoutApps bool // skip the keys of each upstream's type, where its secrets are
}

type mistake struct {
	line    int
	path    string
	message string
}

func newSource(file, dir string, types Types) *source {
	return &source{
		file: file, dir: dir, types: types, lines: map[string]int{}, paths: map[string]string{}, failed: map[string]bool{},
		secrets: sync.OnceValues(func() (Secrets, error) { return ReadSecrets(filepath.Dir(file)) }),
	}
}

func (s *source) failLine(line int, format string, args ...any) {
	s.mistakes = append(s.mistakes, mistake{line: line, message: fmt.Sprintf(format, args...)})
}

func (s *source) err() error {
	slices.SortStableFunc(s.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var all []error
	for i, m := range s.mistakes {
		if i == maxMistakes {
			all = append(all, fmt.Errorf("%s: and %d more mistakes", s.file, len(s.mistakes)-i))
			break
		}
		all = append(all, errors.New(s.describe(m)))
	}
	return errors.Join(all...)
}

func (s *source) describe(m mistake) string {
	var parts []string
	if s.file != "" {
		parts = append(parts, s.file+":"+strconv.Itoa(max(m.line, 1)))
	}
	if m.path != "" {
		parts = append(parts, s.name(m.path))
	}
	return strings.Join(append(parts, m.message), ": ")
}

// name is what the user calls a key: its flag, where there is no file.
func (s *source) name(path string) string {
	return cmp.Or(s.flags[path], path)
}

// Position is a key or list item of a configuration, whether or not the file has it.
type Position struct {
	*source
	path string
	line int // of the nearest enclosing key that the file has
}

// Key is the position of a key below p.
func (p Position) Key(name string) Position {
	if p.path != "" {
		name = p.path + "." + name
	}
	return Position{p.source, name, cmp.Or(p.lines[name], p.line)}
}

// Index is the position of an item of the list at p.
func (p Position) Index(i int) Position {
	return p.Key(strconv.Itoa(i))
}

// Given reports whether the file has this key.
func (p Position) Given() bool { return p.lines[p.path] > 0 }

// Failed reports whether a mistake has been reported here.
func (p Position) Failed() bool { return p.failed[p.path] }

// Variables gives the names of the ${VARIABLES} that have been expanded at p or below it, with their values.
func (p Position) Variables() map[string]string {
	found := map[string]string{}
	for _, use := range p.variables {
		if strings.HasPrefix(use.path+".", p.path+".") {
			found[use.name] = use.value
		}
	}
	return found
}

// Dir is the folder at which relative paths start.
func (p Position) Dir() string { return p.dir }

// Fail reports a mistake. Only the first at a position counts: the rest follow from it.
func (p Position) Fail(format string, args ...any) {
	if !p.failed[p.path] {
		p.failed[p.path] = true
		p.mistakes = append(p.mistakes, mistake{p.line, p.path, fmt.Sprintf(format, args...)})
	}
}

// closest returns the known word that was probably meant, or "".
func closest(word string, known []string) string {
	if len(word) > 64 {
		return ""
	}
	best, bestDistance := "", min(len(word)/3+1, 3)+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), candidate); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// Suggest is the mend for a word that is not among the known ones.
func Suggest(word string, known []string) string {
	if meant := closest(word, known); meant != "" {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "use one of " + strings.Join(known, ", ")
}
