package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/postern-mcp/postern/internal/config"
)

// SecretsFile is where the plan's secrets go.
func (p *Plan) SecretsFile() string { return filepath.Join(filepath.Dir(p.File), config.SecretsFile) }

// checkPlace keeps [Plan.Write] from moving aside a folder, a device or the secrets.
func checkPlace(file string) error {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() || strings.HasSuffix(file, "/") {
		return fmt.Errorf("%s is not an ordinary file; give --config the name of one, such as %s", file, config.DefaultFile)
	}
	if strings.EqualFold(filepath.Base(file), config.SecretsFile) {
		return fmt.Errorf("%s is for the secrets; give --config another name, such as %s", file, config.DefaultFile)
	}
	return nil
}

// isThere also finds a link that leads nowhere.
func isThere(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// Replaces lists what [Plan.Write] would overwrite.
func (p *Plan) Replaces() (what []string) {
	if old, _ := os.ReadFile(p.File); isThere(p.File) && !slices.Equal(old, p.Text()) { // one that cannot be read differs
		if what = append(what, p.File); isThere(p.File + "~") {
			what = append(what, p.File+"~")
		}
	}
	if _, err := os.Readlink(p.SecretsFile()); err == nil {
		what = append(what, "the link "+p.SecretsFile())
	}
	for _, name := range slices.Sorted(maps.Keys(p.secrets)) {
		if old := p.kept[name]; old != "" && old != p.secrets[name] {
			what = append(what, name+" in "+p.SecretsFile())
		}
	}
	return what
}

// Write saves both files. A configuration that it replaces stays as NAME~, and the secrets file only gains lines.
func (p *Plan) Write() error {
	if err := os.MkdirAll(filepath.Dir(p.File), 0o755); err != nil {
		return err
	}
	if err := p.writeSecrets(); err != nil {
		return err
	}
	if slices.Contains(p.Replaces(), p.File) {
		if err := os.Rename(p.File, p.File+"~"); err != nil {
			return err
		}
	}
	return os.WriteFile(p.File, p.Text(), 0o644)
}

func (p *Plan) writeSecrets() error {
	text, err := os.ReadFile(p.SecretsFile())
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte("# The variables that the configuration names, one NAME=value a line. Keep this file private.\n")
	} else if err != nil {
		return err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return err
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	for _, name := range slices.Sorted(maps.Keys(p.secrets)) {
		if old, listed := p.kept[name]; !listed || old != p.secrets[name] {
			text = append(text, config.SecretLine(name, p.secrets[name])...) // the last line for a name wins
		}
	}
	// A new file, since others may have had the right to read the old one.
	draft, err := os.CreateTemp(filepath.Dir(p.File), config.SecretsFile+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err = errors.Join(err, keepOwner(draft, p.SecretsFile()), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), p.SecretsFile())
}

// keepOwner lets a server that does not run as root still read a file that root replaces.
func keepOwner(draft *os.File, old string) error {
	if info, err := os.Stat(old); err == nil && os.Geteuid() == 0 {
		owner := info.Sys().(*syscall.Stat_t)
		return draft.Chown(int(owner.Uid), int(owner.Gid))
	}
	return nil
}
