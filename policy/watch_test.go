package policy

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
)

// deployment is a watched folder on synctest's clock. Its events are sent by hand.
type deployment struct {
	t      *testing.T
	dir    string
	engine *Engine
	events chan fsnotify.Event

	mu      sync.Mutex
	lastErr error
}

func deploy(t *testing.T, first files, test func(d *deployment)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		options := first.lean(t, "")
		options.Profiles = []string{"mcp", "shop"}
		dir, err := realPath(options.Paths[0])
		must(t, err)
		d := &deployment{t: t, dir: dir, events: make(chan fsnotify.Event)}
		d.engine, err = Load(options)
		must(t, err)
		w := watcher{engine: d.engine, follow: func([]string) (bool, error) { return false, nil }, report: func(_ *Set, err error) {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.lastErr = err
		}}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go w.run(ctx, d.events, nil)
		synctest.Wait()
		test(d)
	})
}

// save writes a file, or removes it for "". Then a second passes.
func (d *deployment) save(name, text string) {
	if text == "" {
		must(d.t, os.Remove(filepath.Join(d.dir, name)))
	} else {
		files{name: text}.writeTo(d.t, d.dir)
	}
	d.events <- fsnotify.Event{Name: filepath.Join(d.dir, name), Op: fsnotify.Create}
	time.Sleep(time.Second)
}

func (d *deployment) after(wait time.Duration, denials string) {
	d.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	wantEqual(d.t, deniesNow(d.t, d.engine), denials)
}

func (d *deployment) failure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.lastErr
}

func TestADroppedRuleLingersWhileAnAddedOneAppliesAtOnce(t *testing.T) {
	deploy(t, files{"a.rego": denying("a"), "b.rego": denying("b")}, func(d *deployment) {
		d.save("a.rego", "")
		d.save("c.rego", denying("c"))
		d.after(0, "b c a")
		wantEqual(d.t, d.engine.Current().Lingering(), []string{filepath.Join(d.engine.options.Paths[0], "a.rego:2")})
		d.save("c.rego", "") // it was in force, however briefly
		d.after(8*time.Second, "b c a")
		d.save("README", "the folder is not still yet")
		d.after(8*time.Second, "b c a")
		overlap := d.engine.Current().Revision()
		d.after(2*time.Second, "b")
		if d.engine.Current().Revision() == overlap || d.engine.Current().Lingering() != nil {
			d.t.Error("the overlap passes for the policy that follows it")
		}
	})
}

func TestAMovedOrReformattedRuleIsNotDropped(t *testing.T) {
	deploy(t, files{"a.rego": denying("a"), "b.rego": denying("b")}, func(d *deployment) {
		d.save("a.rego", "")
		d.save("moved/a.rego", strings.Replace(denying("a"), "deny contains {", "# why\ndeny contains {\n", 1))
		d.after(0, "a b")
		wantEqual(d.t, len(d.engine.Current().earlier), 0)
	})
}

func TestAFileThatComesBackBrokenDropsNothing(t *testing.T) {
	deploy(t, files{"a.rego": denying("a"), "b.rego": denying("b")}, func(d *deployment) {
		d.save("a.rego", "")
		d.save("a.rego", "package postern.request\ndenny := 1")
		d.after(time.Hour, "b a")
		wantError(d.t, d.failure(), "denny")
		d.save("a.rego", "")
		d.after(8*time.Second, "b a")
		d.after(2*time.Second, "b")
		must(d.t, d.failure())
	})
}

func TestAFileCutAnywhereDropsNothing(t *testing.T) {
	const whole = "package postern.request\n" +
		"deny contains {`rule`: name, `message`: ``} if some name in _names\n" +
		"_names contains `a`\n" +
		"_names contains _other\n" +
		"_other := `x` if input.tool.name == `x`\n" +
		"else := `b`\n"
	deploy(t, files{"a.rego": whole, "z.rego": denying("z")}, func(d *deployment) {
		written := ""
		for line := range strings.Lines(whole) {
			written += line
			d.save("a.rego", written)
			if denials := deniesNow(d.t, d.engine); len(denials) != len("a b z") {
				d.t.Errorf("only %q deny with:\n%s", denials, written)
			}
		}
	})
}

func TestAnEmptiedPathWaitsForAReload(t *testing.T) {
	deploy(t, files{"a.rego": denying("a")}, func(d *deployment) {
		for _, text := range []string{"package postern.request", ""} {
			d.save("a.rego", text)
			d.after(time.Hour, "a")
			wantError(d.t, d.failure(), "has lost all its rules", "SIGHUP")
		}
		must(d.t, d.engine.Reload(d.engine.options))
		d.after(0, "")
		d.after(time.Hour, "")
		must(d.t, d.failure())
	})
}

func TestEveryKindOfRuleLingers(t *testing.T) {
	limit := func(most int) string {
		return "package postern.request\nlimit contains {`rule`: `n`, `key`: ``, `max`: " + strconv.Itoa(most) + "}\n"
	}
	deploy(t, files{
		"limit.rego":   limit(5),
		"list.rego":    "package postern.list\nhide := true",
		"login.rego":   strings.Replace(denying("login"), "request", "login", 1),
		"lookup.rego":  "package postern.request\nlookup[`a`] := {`tool`: `get`} if input.tool.name == `move`",
		"profile.rego": "package postern.profile.shop\naction := {`risk`: `destructive`}",
	}, func(d *deployment) {
		t, in := d.t, call("t", "")
		in.Upstream.Profile = "shop"
		d.save("profile.rego", "")
		d.after(time.Minute, "")
		wantError(t, d.failure(), `an upstream has the profile "shop"`)

		d.save("profile.rego", "package postern.profile.shop")
		for _, name := range []string{"list.rego", "login.rego", "lookup.rego"} {
			d.save(name, "")
		}
		d.save("limit.rego", limit(50))
		for _, want := range [][]any{{true, 1, 1, RiskDestructive, json.Number("5")}, {false, 0, 0, RiskWrite, json.Number("50")}} {
			set := d.engine.Current()
			hidden, err := set.Hide(t.Context(), listing(in))
			must(t, err)
			login, err := set.Login(t.Context(), &LoginInput{Kind: "password"})
			must(t, err)
			action, err := set.Action(t.Context(), in)
			must(t, err)
			limits := decide(t, set, in).Limits
			wantEqual(t, []int{len(limits), len(login.Limits)}, []int{1, 1})
			wantEqual(t, []any{hidden, len(login.Denials), len(decide(t, set, call("move", "")).Lookups), action.Risk, limits[0].Max}, want)
			d.after(DropDelay, "")
		}
		d.save("limit.rego", limit(1))
		wantEqual(t, decide(t, d.engine.Current(), in).Limits[0].Max, json.Number("1"))
	})
}

func TestADroppedMaskLingersWhereOnlyMasksAreAsked(t *testing.T) {
	const mask = "package postern.request\nmask contains {`pattern`: `order-[0-9]+`}"
	deploy(t, files{"mask.rego": mask, "z.rego": denying("z")}, func(d *deployment) {
		state := func() []any {
			set := d.engine.Current()
			masks, err := set.Masks(d.t.Context(), call("t", ""))
			must(d.t, err)
			return []any{len(masks), set.HasOwnMasks()}
		}
		before := state()
		d.save("mask.rego", "")
		wantEqual(d.t, state(), before)
		d.after(DropDelay, "z")
		wantEqual(d.t, state(), []any{before[0].(int) - 1, false})
	})
}

func TestManySavesKeepTheSettledRules(t *testing.T) {
	deploy(t, files{"a.rego": denying("settled")}, func(d *deployment) {
		for i := range maxOverlap + 2 {
			d.save("a.rego", denying(strconv.Itoa(i)))
		}
		d.after(0, "9 8 7 6 5 2 1 0 settled")
		d.after(DropDelay, "9")
	})
}

// Git removes the old files first, and then writes the new ones in the order of their names.
func TestGitCheckoutThatRenamesARuleLetsNothingThrough(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is not installed")
	}
	repository := files{"policy/a.rego": denying("guard"), "policy/b.rego": denying("old")}.writeTo(t, t.TempDir())
	git := func(arguments ...string) {
		command := exec.CommandContext(t.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, arguments...)...)
		command.Dir, command.Env = repository, []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("git %v: %v\n%s", arguments, err, output)
		}
	}
	git("init", "-b", "old")
	git("add", ".")
	git("commit", "-m", "old")
	git("checkout", "-b", "new")
	git("mv", "policy/a.rego", "policy/z.rego")
	files{"policy/b.rego": denying("new"), "policy/large.bin": "slow to write"}.writeTo(t, repository)
	git("add", ".")
	git("commit", "-m", "new")
	git("checkout", "old")

	// As Git LFS would, a filter holds the checkout up: here, until the half-done folder has been loaded.
	resume := filepath.Join(t.TempDir(), "resume")
	files{".git/info/attributes": "*.bin filter=slow"}.writeTo(t, repository)
	git("config", "filter.slow.smudge", "while [ ! -e '"+resume+"' ] && [ -d '"+repository+"' ]; do sleep 0.05; done; cat")
	engine, err := Load(Options{Paths: []string{filepath.Join(repository, "policy")}})
	must(t, err)
	engine.dropDelay = time.Hour
	w := watchEngine(t, engine)
	var checkout sync.WaitGroup
	checkout.Go(func() { git("checkout", "new") })
	w.until(false, "new guard old")
	must(t, os.WriteFile(resume, nil, 0o600))
	checkout.Wait()
	w.until(false, "guard new old")
}
