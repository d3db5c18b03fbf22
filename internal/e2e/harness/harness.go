// Package harness runs the real postern binary for tests.
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestEcho(t *testing.T) {
//		app := harness.NewApp(t)
//		s := harness.Start(t, harness.Options{Config: app.Config()})
//		session := s.Connect(harness.Client{Revision: harness.Revision2025})
//		result := harness.Call(t, session, "echo", `{"text":"hi"}`)
//		...
//	}
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long anything may take before a test fails. It is long
// because CI machines are slow, and costs a passing test nothing.
const Patience = 60 * time.Second

var (
	binDir string
	builds sync.Map // package → func() (string, error)
)

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "postern-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Binary is the path of postern, built once, and with -race if the test was.
func Binary(t testing.TB) string {
	t.Helper()
	noteSources()
	var flags []string
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	return Build(t, "github.com/postern-mcp/postern/cmd/postern", flags...)
}

// Build builds a main package once, and returns the path of the program.
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { harness.Main(m) }")
	}
	build, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		// Unlike go build, go run caches what it links, so the test packages share one link.
		path := filepath.Join(binDir, filepath.Base(pkg))
		args := slices.Concat([]string{"run", "-buildvcs=false", "-exec", "cp"}, flags, []string{pkg, path})
		if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Root is the folder that holds go.mod.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
})

// noteSources lists the module's folders. `go test` notes that, and so does not
// reuse a result once the binary, which the test does not import, has changed.
var noteSources = sync.OnceFunc(func() {
	_ = fs.WalkDir(os.DirFS(Root()), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return nil
	})
})

// Need returns the path of a program. Without it the test is skipped, or fails in CI.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program+" is not on PATH")
	}
	return path
}

// NodeModules returns the node_modules folder that has the Node tools.
func NodeModules(t testing.TB) string {
	t.Helper()
	Need(t, "node")
	dir := os.Getenv("POSTERN_TEST_NODE_MODULES")
	if dir == "" {
		Missing(t, "POSTERN_TEST_NODE_MODULES does not name a node_modules folder")
	}
	return dir
}

// NodeTool returns the path of a command that an npm package installed.
func NodeTool(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(NodeModules(t), ".bin", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, path+" is not installed")
	}
	return path
}

// Missing skips a test that lacks something, but fails it when CI=true.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
