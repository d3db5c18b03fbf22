package mask

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var testFile = regexp.MustCompile(`_test\.go$|[./](?:test|spec)\.[cm]?[jt]s$|/(?:testdata|tests?|__tests__|fixtures)/`)

// alteredFiles masks each text file below root that is no test, and logs the first change to each.
func alteredFiles(t *testing.T, root string) (altered, all int) {
	m := compile(t, shippedMasks(t))
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || testFile.MatchString("/"+name) {
			return err
		}
		content, err := os.ReadFile(filepath.Join(root, name))
		if err != nil || bytes.IndexByte(content, 0) >= 0 {
			return err
		}
		all++
		text := string(content)
		if masked := m.Text(text); masked != text {
			altered++
			i := 0
			for i < min(len(text), len(masked)) && text[i] == masked[i] {
				i++
			}
			t.Logf("%s: %q then %q", name, text[max(0, i-50):i], text[i:min(len(text), i+50)])
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return altered, all
}

func TestRealFilesAreSeldomAltered(t *testing.T) {
	for program, root := range map[string]func(path string) (string, error){
		"go": func(path string) (string, error) {
			goroot, err := exec.Command(path, "env", "GOROOT").Output()
			return filepath.Join(strings.TrimSpace(string(goroot)), "src"), err
		},
		"npm": func(path string) (string, error) {
			script, err := filepath.EvalSymlinks(path) // npm/bin/npm-cli.js
			return filepath.Dir(filepath.Dir(script)), err
		},
	} {
		t.Run(program, func(t *testing.T) {
			path, err := exec.LookPath(program)
			if err != nil && os.Getenv("CI") != "true" {
				t.Skip(program + " is not on PATH")
			}
			dir, err := root(path)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := os.Stat(filepath.Join(dir, "package.json")); err != nil && program == "npm" && os.Getenv("CI") != "true" {
				t.Skip("npm on PATH is a wrapper, with no packages beside it")
			}
			altered, all := alteredFiles(t, dir)
			if t.Logf("%d of %d files are altered", altered, all); all < 1000 || altered*1000 > all {
				t.Error("want at most 1 in 1,000, of 1,000 or more")
			}
		})
	}
}
