package policytool

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	policies "github.com/postern-mcp/postern/rego"
)

//go:embed starter
var starter embed.FS

// Shipped lists the Rego files that ship with Postern, tests included.
func Shipped() []string {
	var names []string
	_ = fs.WalkDir(policies.Files, ".", func(name string, _ fs.DirEntry, _ error) error { // they are part of the program
		if path.Ext(name) == ".rego" {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// Init writes a starter policy with its test, and the input schemas, into a
// folder. It returns the files that it wrote, and changes none that exists.
func Init(dir string) ([]string, error) {
	files := map[string][]byte{}
	for _, from := range []struct {
		files   embed.FS
		pattern string
	}{{starter, "starter/*"}, {policies.Files, "schemas/*"}} {
		names, _ := fs.Glob(from.files, from.pattern)
		for _, name := range names {
			files[strings.TrimPrefix(name, "starter/")], _ = from.files.ReadFile(name)
		}
	}
	return writeNew(dir, files)
}

// Copy writes shipped files or folders into a folder, under the names by which they replace the originals.
func Copy(dir string, names []string) ([]string, error) {
	files := map[string][]byte{}
	for _, given := range names {
		wanted := path.Clean(strings.ToLower(filepath.ToSlash(strings.TrimPrefix(given, "shipped:"))))
		matches := slices.DeleteFunc(Shipped(), func(name string) bool {
			return name != wanted && name != wanted+".rego" && !strings.HasPrefix(name, wanted+"/")
		})
		if len(matches) == 0 {
			return nil, fmt.Errorf("no shipped policy is named %q; `postern policy init --list` names them", given)
		}
		for _, name := range matches {
			files[name], _ = policies.Files.ReadFile(name)
		}
	}
	return writeNew(dir, files)
}

func writeNew(dir string, files map[string][]byte) (written []string, err error) {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		target := filepath.Join(dir, name)
		if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
			return nil, cmp.Or(err, fmt.Errorf("%s exists already, so nothing was written; remove it, or name another folder", target))
		}
	}
	for _, name := range names {
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return written, err
		}
		if err := os.WriteFile(target, files[name], 0o644); err != nil {
			return written, err
		}
		written = append(written, target)
	}
	return written, nil
}
