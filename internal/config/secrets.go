package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// SecretsFile lies beside the configuration, and gives values to the variables that the environment lacks.
const SecretsFile = "postern.env"

const maxSecretsBytes = 1 << 20

// Secrets is what a secrets file holds.
type Secrets struct {
	Values map[string]string
	Shared bool // every user of the machine may read the file
}

// systemd reads the same file, so the syntax is that of its EnvironmentFile: a $ or a # inside a value is only text.
// https://www.freedesktop.org/software/systemd/man/latest/systemd.exec.html#EnvironmentFile=
var (
	secretsLine = regexp.MustCompile(`^[ \t]*(?:[#;].*|(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*` +
		`(?:'([^']*)'|"((?:[^"\\]|\\(?s:.))*)"|((?:[^'"\s\\]|\\(?s:.))(?:[^\n\\]|\\(?s:.))*?)?))?[ \t]*(?:\n|$)`)
	escapeInQuotes = regexp.MustCompile("\\\\(?:\n|([\"\\\\`$]))")
	escapeOutside  = regexp.MustCompile(`\\(?:\n|(.))`)
	needsNoQuotes  = regexp.MustCompile(`^[\w./:@%+,=-]*$`)
	needsEscape    = regexp.MustCompile("[\"\\\\`$]")
)

// ReadSecrets reads the secrets file of a folder. One that does not exist is empty.
func ReadSecrets(dir string) (Secrets, error) {
	return ReadVariables(filepath.Join(dir, SecretsFile))
}

// ReadVariables reads any file of NAME=value lines as [ReadSecrets] does.
func ReadVariables(file string) (Secrets, error) {
	f, err := os.Open(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Secrets{}, nil
	case errors.Is(err, fs.ErrPermission):
		return Secrets{}, fmt.Errorf("%s is closed to this user; run the command as its owner", file)
	case err != nil:
		return Secrets{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Secrets{}, err
	}
	if info.Size() > maxSecretsBytes {
		return Secrets{}, fmt.Errorf("%s is larger than %d MiB", file, maxSecretsBytes>>20)
	}
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxSecretsBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return Secrets{}, err
	}
	values, badLine := parseSecrets(string(text))
	if badLine > 0 { // it may be a secret, so it is not quoted
		return Secrets{}, fmt.Errorf("%s:%d: expected NAME=value, with any comment on a line of its own and nothing after a closing quote", file, badLine)
	}
	return Secrets{Values: values, Shared: info.Mode()&0o004 != 0}, nil
}

// parseSecrets lets the last line for a name win.
func parseSecrets(text string) (values map[string]string, badLine int) {
	values = map[string]string{}
	rest := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for line := 1; rest != ""; {
		m := secretsLine.FindStringSubmatch(rest)
		if m == nil {
			return nil, line
		}
		if m[1] != "" {
			values[m[1]] = m[2] + escapeInQuotes.ReplaceAllString(m[3], "$1") + escapeOutside.ReplaceAllString(m[4], "$1")
		}
		rest, line = rest[len(m[0]):], line+strings.Count(m[0], "\n")
	}
	return values, 0
}

// SecretLine is a line for a secrets file, which systemd and a shell read alike.
func SecretLine(name, value string) string {
	if !needsNoQuotes.MatchString(value) {
		value = `"` + needsEscape.ReplaceAllString(value, `\$0`) + `"`
	}
	return name + "=" + value + "\n"
}
