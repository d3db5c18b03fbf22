package setup

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/postern-mcp/postern/internal/config"
)

// SecretsFile is where the plan's secrets go.
func (p *Plan) SecretsFile() string { return filepath.Join(filepath.Dir(p.File), config.SecretsFile) }

// Replaces lists what [Plan.Write] would overwrite.
func (p *Plan) Replaces() (what []string) {
	if old, err := os.ReadFile(p.File); !errors.Is(err, fs.ErrNotExist) && !slices.Equal(old, p.Text()) {
		what = append(what, p.File)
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
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), p.SecretsFile())
}
