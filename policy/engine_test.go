package policy

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func denying(rule string) string {
	return "package postern.request\ndeny contains {`rule`: `" + rule + "`, `message`: `a\nb`}\n"
}

func deniesNow(t *testing.T, engine *Engine) string {
	t.Helper()
	return deniedBy(decide(t, engine.Current(), call("t", "")))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	set := load(t, files{
		"windows.REGO":     "\ufeffpackage postern.request\r\n\r\ndeny contains {`rule`: `a`, `message`: `a\r\nb`}\r\n",
		"deep/er/own.rego": denying("b"),
		"own_test.rego":    denying("test"),
		".#own.rego":       "an editor's lock",
		"own.rego~":        "a backup",
	}, "")
	wantEqual(t, decide(t, set, call("t", "")).Denials, []Denial{{"a", "a\nb"}, {"b", "a\nb"}})
}

func TestPaths(t *testing.T) {
	dir := files{"one/a.rego": denying("a"), "two/a.rego": denying("b"), "c.rego": denying("c")}.writeTo(t, t.TempDir())
	must(t, os.Symlink("..", filepath.Join(dir, "one", "loop")))
	engine, err := Load(Options{Paths: []string{dir + "/two/", dir + "/c.rego", dir + "/one"}})
	must(t, err)
	wantEqual(t, deniesNow(t, engine), "a b c")

	_, err = Load(Options{Paths: []string{dir + "/missing"}})
	wantError(t, err, "missing does not exist")

	must(t, os.Symlink("gone.rego", filepath.Join(dir, "two", "link.rego")))
	_, err = Load(Options{Paths: []string{dir + "/two"}})
	wantError(t, err, "link.rego", "broken link")
}

func TestReplacingAShippedFileMustBeAskedFor(t *testing.T) {
	in := call("t", "")
	in.Caller.Scopes = nil
	wantEqual(t, deniedBy(decide(t, load(t, files{"scopes.rego": denying("own")}, ""), in)), "own scope")

	options := files{"Request/Scopes.rego": denying("own")}.options(t, "")
	_, err := Load(options)
	wantError(t, err, "Request/Scopes.rego: ", "rename your file", "add request/scopes.rego to policy.replace")
	_, err = Load(Options{Trial: options.Paths})
	wantError(t, err, "add request/scopes.rego to policy.replace")
	options.Replace = []string{"scopes.rego"}
	_, err = Load(options)
	wantError(t, err, `policy.replace: no shipped file is named "scopes.rego"`)

	options.Replace = []string{"./Request/scopes.rego", "request/caps.rego"}
	engine, err := Load(options)
	must(t, err)
	wantEqual(t, deniedBy(decide(t, engine.Current(), in)), "own")
	wantEqual(t, engine.Current().Replaced(), []Replacement{{"request/scopes.rego", filepath.Join(options.Paths[0], "Request/Scopes.rego")}})
}

func TestReload(t *testing.T) {
	options := files{"a.rego": denying("a")}.options(t, "")
	engine, err := Load(options)
	must(t, err)
	first := engine.Current()

	wantError(t, engine.Reload(inRequest("denny := 1").options(t, "")), "denny")
	if engine.Current() != first {
		t.Error("a failed reload replaced the policy")
	}
	must(t, engine.Reload(files{"a.rego": denying("a")}.options(t, "")))
	wantEqual(t, engine.Current().Revision(), first.Revision())

	options.Settings = []byte(`{"read_only": ["*"]}`)
	must(t, engine.Reload(options))
	wantEqual(t, deniesNow(t, engine), "a read-only")
	wantEqual(t, deniedBy(decide(t, first, call("t", ""))), "a")
	if engine.Current().Revision() == first.Revision() {
		t.Error("the revision ignores the settings")
	}
}

type watched struct {
	t       *testing.T
	engine  *Engine
	reports chan error
}

func watch(t *testing.T, path string) watched {
	return watchOptions(t, Options{Paths: []string{path}})
}

func watchOptions(t *testing.T, options Options) watched {
	engine, err := Load(options)
	must(t, err)
	engine.dropDelay = 200 * time.Millisecond
	return watchEngine(t, engine)
}

func watchEngine(t *testing.T, engine *Engine) watched {
	w := watched{t, engine, make(chan error, 100)}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- engine.Watch(ctx, func(_ *Set, err error) { w.reports <- err }) }()
	t.Cleanup(func() {
		cancel()
		must(t, <-ended)
	})
	return w
}

// until waits for a report, of failure or success, after which the given rules deny.
func (w watched) until(failed bool, denials string) {
	w.t.Helper()
	for timeout := time.After(30 * time.Second); ; {
		select {
		case err := <-w.reports:
			if (err != nil) == failed && deniesNow(w.t, w.engine) == denials {
				return
			}
		case <-timeout:
			w.t.Fatalf("still denied by %q, want %q", deniesNow(w.t, w.engine), denials)
		}
	}
}

func TestWatchFollowsEdits(t *testing.T) {
	t.Parallel()
	dir := files{"a.rego": denying("a")}.writeTo(t, filepath.Join(t.TempDir(), "policy"))
	w := watch(t, dir)

	files{"a.rego": denying("written")}.writeTo(t, dir)
	w.until(false, "written")
	files{"a.rego": "package postern.request\ndenny := 1"}.writeTo(t, dir)
	w.until(true, "written")
	files{"a.rego": denying("written")}.writeTo(t, dir)
	w.until(false, "written")

	files{"new/deep/b.rego": denying("b")}.writeTo(t, dir)
	w.until(false, "b written")
	files{"new/deep/b.rego": denying("c")}.writeTo(t, dir)
	w.until(false, "c written")
	must(t, os.Remove(filepath.Join(dir, "a.rego")))
	w.until(false, "c")

	must(t, os.Rename(dir, dir+".old"))
	w.until(true, "c")
	files{"a.rego": denying("back")}.writeTo(t, dir)
	w.until(false, "back")

	other := files{"a.rego": denying("other")}.writeTo(t, t.TempDir())
	must(t, w.engine.Reload(Options{Paths: []string{other}}))
	files{"a.rego": denying("moved")}.writeTo(t, other)
	w.until(false, "moved")
}

func TestWatchFollowsAFileSavedByRenaming(t *testing.T) {
	t.Parallel()
	dir := files{"a.rego": denying("a")}.writeTo(t, t.TempDir())
	w := watch(t, filepath.Join(dir, "a.rego"))
	for _, rule := range []string{"b", "c"} {
		files{"a.tmp": denying(rule)}.writeTo(t, dir)
		must(t, os.Rename(filepath.Join(dir, "a.tmp"), filepath.Join(dir, "a.rego")))
		w.until(false, rule)
	}
}

func TestWatchFollowsAKubernetesConfigMap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	publish := func(version string) {
		files{".." + version + "/own.rego": denying(version)}.writeTo(t, dir)
		must(t, os.Symlink(".."+version, filepath.Join(dir, "..data_tmp")))
		must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	publish("v1")
	must(t, os.Symlink("..data/own.rego", filepath.Join(dir, "own.rego")))
	w := watch(t, dir)
	wantEqual(t, deniesNow(t, w.engine), "v1")
	for _, version := range []string{"v2", "v3"} {
		publish(version)
		w.until(false, version)
	}
}
