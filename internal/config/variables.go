package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

type variableUse struct{ path, name string }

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
		at.variables = append(at.variables, variableUse{at.path, name})
		value, set := os.LookupEnv(name)
		if !set {
			faults = append(faults, fmt.Sprintf("the variable %s is not set; export it, or add it to the service's environment", name))
		} else if value == "" {
			faults = append(faults, fmt.Sprintf("the variable %s is empty; give it a value", name))
		}
		return value
	})
	if len(faults) > 0 {
		return "", errors.New(strings.Join(faults, "; also, "))
	}
	return expanded, nil
}
