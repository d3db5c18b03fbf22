package policytool

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/policy"
	policies "github.com/postern-mcp/postern/rego"
)

//go:embed all:starter
var starter embed.FS

// Init writes a starter policy with its test, and what OPA's own tools need, into
// a folder. It returns the files that it wrote, and changes none that exists.
func Init(dir string) ([]string, error) {
	files := map[string][]byte{}
	for _, name := range []string{"starter.rego", "starter_test.rego", ".regal/config.yaml"} {
		files[name], _ = starter.ReadFile("starter/" + name)
	}
	files[policy.HelpersForOPA], _ = policies.Files.ReadFile("testing/helpers_test.rego")
	// OPA takes every JSON file for data at its folder's place, so two schemas in one folder would collide.
	schemas, _ := fs.Glob(policies.Files, "schemas/*.json")
	for _, name := range schemas {
		files[strings.TrimSuffix(name, ".json")+"/input.json"], _ = policies.Files.ReadFile(name)
	}
	return writeNew(dir, files)
}

// Copy writes shipped files or folders into a folder, under the names by which they replace the originals.
// It returns the files that it wrote, and the names that policy.replace needs for them.
func Copy(dir string, names []string) (written, replace []string, err error) {
	files := map[string][]byte{}
	for _, given := range names {
		wanted := policy.ShippedName(given)
		matches := slices.DeleteFunc(policy.Shipped(), func(name string) bool {
			return name != wanted && name != wanted+".rego" && !strings.HasPrefix(name, wanted+"/")
		})
		if len(matches) == 0 {
			return nil, nil, fmt.Errorf("no shipped policy is named %q; `postern policy init --list` names them", given)
		}
		for _, name := range matches {
			files[name], _ = policies.Files.ReadFile(name)
		}
	}
	replace = slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return strings.HasSuffix(name, "_test.rego") })
	written, err = writeNew(dir, files)
	return written, replace, err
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
