package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const maxFileBytes = 256 << 10

// Load reads and checks a file. Its error lists every mistake, one a line, and
// quotes no value that could be a secret.
func Load(file string, types Types) (*Config, error) {
	return loadKeys(file, types)
}

// LoadKeys is [Load] for a command that needs only some top-level keys, so that
// the variables of the others need not be set.
func LoadKeys(file string, keys ...string) (*Config, error) {
	return loadKeys(file, nil, keys...)
}

func loadKeys(file string, types Types, keys ...string) (*Config, error) {
	text, err := readFile(file)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	return parse(text, newSource(file, dir, types), keys)
}

// Parse is [Load] for a file that has not been written yet, whose secrets file will hold these values.
func Parse(text []byte, file string, secrets map[string]string, types Types) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	src := newSource(file, dir, types)
	src.secrets = func() (Secrets, error) { return Secrets{Values: secrets}, nil }
	return parse(text, src, nil)
}

// LoadForPolicy is [LoadKeys] for a command that asks the policy. Its upstreams have no App.
func LoadForPolicy(file string, types Types) (*Config, error) {
	return loadKeys(file, types, "data_dir", "listen", "public_url", "tls", "trusted_proxies", "timezone", "policy", "upstreams", "sources")
}

func readFile(file string) ([]byte, error) {
	f, err := os.Open(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; name the configuration with --config", file, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d KiB; move long lists into policy data files", file, maxFileBytes>>10)
	}
	return text, err
}

func parse(text []byte, src *source, keys []string) (*Config, error) {
	root := parseYAML(text, src)
	if root == nil {
		return nil, src.err()
	}
	c := &Config{File: src.file, lines: src.lines, paths: src.paths}
	at := Position{source: src}
	if len(keys) > 0 {
		// Unknown keys stay, because a misspelt data_dir must not mean the default.
		src.withoutApps = true
		narrowSources(root)
		known := keysOf(reflect.TypeFor[Config]())
		root.entries = slices.DeleteFunc(root.entries, func(e entry) bool {
			return slices.Contains(known, e.key) && !slices.Contains(keys, e.key)
		})
	}
	decode(root, reflect.ValueOf(c).Elem(), at, false)
	c.complete(at)
	if len(keys) == 0 && len(c.Upstreams) == 0 && root.kind != scalar && root.kind != list {
		at.Key("upstreams").Fail("there is no upstream; add one such as `app: {type: mcp, url: \"http://127.0.0.1:3000/mcp\"}`")
	}
	if err := src.err(); err != nil {
		return nil, err
	}
	c.variables = src.variables
	if src.sharedSecrets {
		c.Notices = append(c.Notices, fmt.Sprintf("%s: every user of this machine may read it; run chmod 600 on it", src.secretsFile()))
	}
	return c, nil
}

// SettingMistake words a mistake in policy.settings like any other in the file.
func (c *Config) SettingMistake(path []string, message string) error {
	return c.Mistake(message, settingPath(path)...)
}

// SettingPlace is the FILE:LINE of a value in policy.settings.
func (c *Config) SettingPlace(path []string) string {
	at := Position{source: &source{lines: c.lines}}
	for _, key := range settingPath(path) {
		at = at.Key(key)
	}
	if at.line == 0 {
		return "the configuration"
	}
	return fmt.Sprintf("%s:%d", c.File, at.line)
}

// WithoutVariables puts ${NAME} back for each value that policy.settings took from a variable, since that may be a secret.
func (c *Config) WithoutVariables(text string) string {
	var pairs []string
	for _, use := range slices.SortedFunc(slices.Values(c.variables), func(a, b variableUse) int { return len(b.value) - len(a.value) }) {
		if !strings.HasPrefix(use.path, "policy.settings") {
			continue
		}
		// JSON, and Go's and Rego's messages, each escape other characters.
		for _, quoted := range []string{string(appendString(nil, use.value)), strconv.Quote(use.value), `"` + use.value + `"`} {
			pairs = append(pairs, quoted[1:len(quoted)-1], "${"+use.name+"}")
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Mistake words a mistake that was found after loading like any other in the file.
func (c *Config) Mistake(message string, path ...string) error {
	at := Position{source: newSource(c.File, "", nil)}
	at.lines = c.lines
	if c.File == "" {
		at.flags = flagNames
	}
	for _, key := range path {
		at = at.Key(key)
	}
	at.Fail("%s", message)
	return at.err()
}
