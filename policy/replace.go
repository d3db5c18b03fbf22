package policy

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// ReplaceError is a mistake in [Options.Replace].
type ReplaceError struct{ Message string }

func (e *ReplaceError) Error() string { return "policy.replace: " + e.Message }

// Shipped lists the Rego files that ship with Postern, tests included.
func Shipped() []string {
	var names []string
	_ = walkShipped(isRego, func(name string, _ []byte) error { // they are part of the program
		names = append(names, name)
		return nil
	})
	return names
}

// ShippedName tidies a shipped file's name as a person wrote it.
func ShippedName(given string) string {
	return path.Clean(strings.ToLower(filepath.ToSlash(strings.TrimPrefix(given, shippedPrefix))))
}

// Replacement is a team's file that stands in for a shipped one.
type Replacement struct {
	Shipped string `json:"shipped"` // such as request/scopes.rego
	File    string `json:"by"`
}

// Replaced lists the shipped files that this policy goes without.
func (s *Set) Replaced() []Replacement { return s.replaced }

// replacedBy leaves out tests, which guard nothing.
func replacedBy(files []source) (found []Replacement) {
	for _, file := range files {
		if file.stock && !isShipped(file.name) && !isTest(file.name) {
			found = append(found, Replacement{Shipped: file.relative, File: file.name})
		}
	}
	return found
}

// checkReplacements keeps a file's name alone from switching a shipped guard off.
func checkReplacements(files []source, allowed []string) error {
	var errs []error
	for _, r := range replacedBy(files) {
		if !slices.ContainsFunc(allowed, func(name string) bool { return ShippedName(name) == r.Shipped }) {
			errs = append(errs, fmt.Errorf("%s: a shipped guard has this name, and would be switched off; "+
				"rename your file to keep both, or add %s to policy.replace", r.File, r.Shipped))
		}
	}
	return errors.Join(errs...)
}

func checkReplaceNames(names []string) error {
	var errs []error
	for _, name := range names {
		if !slices.Contains(Shipped(), ShippedName(name)) {
			errs = append(errs, &ReplaceError{fmt.Sprintf(
				"no shipped file is named %q; give it as `postern policy init --list` does, such as request/scopes.rego", name)})
		}
	}
	return errors.Join(errs...)
}
