package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

type variableUse struct{ path, name, value string }

// expand replaces ${NAME} with that variable, and $${ with ${. What a variable
// holds is not expanded again.
func expand(text string, at Position) (string, error) {
	var faults []string
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			faults = append(faults, "a variable is written ${NAME}, and a literal ${ is written $${")
			return ""
		}
		name := match[2 : len(match)-1]
		value, err := at.lookUp(name)
		if err != nil {
			faults = append(faults, err.Error())
		}
		at.variables = append(at.variables, variableUse{at.path, name, value})
		return value
	})
	if len(faults) > 0 {
		return "", errors.New(strings.Join(faults, "; also, "))
	}
	return expanded, nil
}

// lookUp opens the secrets file only for a variable that the environment
// lacks, since under systemd it may be for root alone to read.
func (s *source) lookUp(name string) (string, error) {
	value, set := os.LookupEnv(name)
	if value != "" {
		return value, nil
	}
	secrets, err := s.secrets()
	if err != nil {
		return "", fmt.Errorf("the variable %s is not set, and %w", name, err)
	}
	value, listed := secrets.Values[name]
	switch {
	case value != "":
		s.sharedSecrets = secrets.Shared
		return value, nil
	case set || listed:
		return "", fmt.Errorf("the variable %s is empty; give it a value in %s, or export it", name, s.secretsFile())
	}
	return "", fmt.Errorf("the variable %s is not set; add it to %s, or export it", name, s.secretsFile())
}

func (s *source) secretsFile() string { return filepath.Join(filepath.Dir(s.file), SecretsFile) }

// VariableAt names the variable from which a file's key, such as auth.password, takes its value. It is "" if there is none.
func VariableAt(file, key string) string {
	text, _ := readFile(file) // then there is none
	src := newSource(file, "", nil)
	top, _, _ := strings.Cut(key, ".")
	_, _ = parse(text, src, []string{top}) // the variable need not be set
	for _, use := range src.variables {
		if use.path == key {
			return use.name
		}
	}
	return ""
}
