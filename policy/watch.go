package policy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// debounce lets an editor finish saving, which takes several steps.
	debounce = 150 * time.Millisecond
	// longestDebounce keeps a busy folder from putting a reload off for ever.
	longestDebounce = time.Second
	// DropDelay is how long the files must be still, and load, before a rule that they lack stops applying.
	DropDelay = 10 * time.Second
)

// Watch reloads the policy when its files change, until ctx ends. What a change
// adds applies at once. A rule that it drops or alters also stays in force, until
// [DropDelay] has passed or [Engine.Reload] is called; only the latter lets go of
// a path that has lost all its rules. A broken trial is left out until it is
// mended, and holds up no edit of the live files.
//
// After each reload Watch calls report with the policy in force, and the error if
// the edit was refused. It follows the paths of the latest successful [Engine.Reload].
func (e *Engine) Watch(ctx context.Context, report func(*Set, error)) error {
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching the policy files: %w", err)
	}
	defer notifier.Close()
	w := watcher{engine: e, report: report, follow: func(folders []string) (bool, error) { return follow(notifier, folders) }}
	w.run(ctx, notifier.Events, notifier.Errors)
	return nil
}

type watcher struct {
	engine *Engine
	report func(*Set, error)
	// follow makes events come from these folders, and reports whether any is new.
	follow func(folders []string) (added bool, err error)

	found      *sources  // as last read
	digest     string    // of those, and of any error in reading them
	failure    error     // why they did not load
	running    *Set      // the policy in force at that time
	stillSince time.Time // when the files last changed
	reported   string    // the failure last reported, which is not repeated
}

func (w *watcher) run(ctx context.Context, events <-chan fsnotify.Event, lost <-chan error) {
	timer := time.NewTimer(w.check()) // the files may have changed since they were loaded
	defer timer.Stop()
	var deadline time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			deadline = time.Time{}
			timer.Reset(w.check())
			continue
		case <-w.engine.reloaded:
		case <-lost: // events were lost, so look again
			w.stillSince = time.Now()
		case event := <-events:
			// Writes to other files, such as a log beside the policies, do not count.
			if event.Op == fsnotify.Write && !isPolicy(event.Name) && !slices.Contains(w.found.disk.realPaths(), event.Name) {
				continue
			}
			if slices.Contains(w.found.disk.folders(), filepath.Dir(event.Name)) {
				w.stillSince = time.Now()
			}
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(longestDebounce)
		}
		timer.Reset(min(debounce, time.Until(deadline)))
	}
}

const never = time.Duration(1<<63 - 1)

// check brings the policy in force up to date with the files, and says when to check again if no event comes.
func (w *watcher) check() time.Duration {
	changed, wait := w.update()
	added, watchErr := w.follow(w.found.disk.watched())
	if added {
		wait = debounce // a folder was read before it was watched
	}
	failure := ""
	err := errors.Join(w.failure, w.running.checkEmptied(), watchErr)
	if err != nil {
		failure = w.digest + err.Error()
	}
	if changed || failure != w.reported {
		w.report(w.running, err)
	}
	w.reported = failure
	return wait
}

func (w *watcher) update() (changed bool, wait time.Duration) {
	e := w.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.Current()
	found, err := readSources(e.options, false)
	if digest := hashOf(found.wholeDigest(), fmt.Sprint(err)); digest != w.digest || before != w.running {
		w.digest, w.stillSince, w.running, w.failure = digest, time.Now(), before, err
		if err == nil && found.wholeDigest() != before.digest {
			w.running, w.failure = reloaded(before, found, e.options)
		}
	}
	w.found, wait = found, never
	if loads := err == nil && found.wholeDigest() == w.running.digest; loads && len(w.running.earlier) > 0 {
		if wait = e.dropDelay - time.Since(w.stillSince); wait <= 0 {
			w.running, wait = w.running.settled(), never
		}
	}
	e.current.Store(w.running)
	return w.running != before, wait
}

// reloaded returns the policy to put in force, which is the running one if the files are at fault.
func reloaded(running *Set, found *sources, options Options) (*Set, error) {
	next, err := loadSet(found, options)
	if next == nil {
		return running, err
	}
	if err := checkProfilesStay(running, next, options.Profiles); err != nil {
		return running, err
	}
	if err != nil {
		err = fmt.Errorf("the live files are in force, but the trial is left out: %w", err)
	}
	return running.followedBy(next), err
}

func checkProfilesStay(running, next *Set, inUse []string) error {
	for _, profile := range inUse {
		if running.HasProfile(profile) && !next.HasProfile(profile) {
			return fmt.Errorf("an upstream has the profile %q, and the package postern.profile.%[1]s has gone; bring it back, or change the upstream's profile", profile)
		}
	}
	return nil
}

func (s *snapshot) realPaths() []string { return slices.Concat(s.live.realPaths, s.trial.realPaths) }
func (s *snapshot) folders() []string   { return slices.Concat(s.live.folders, s.trial.folders) }

// watched are folders, never files, because editors save by renaming.
func (s *snapshot) watched() []string {
	folders := slices.Concat(s.folders(), s.live.parents, s.trial.parents)
	for _, file := range s.realPaths() {
		folders = append(folders, filepath.Dir(file))
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

func follow(notifier *fsnotify.Watcher, wanted []string) (added bool, err error) {
	watched := notifier.WatchList()
	for _, folder := range watched {
		if !slices.Contains(wanted, folder) {
			_ = notifier.Remove(folder) // it fails only if the folder has gone
		}
	}
	for _, folder := range wanted {
		switch addErr := notifier.Add(folder); {
		case addErr == nil:
			added = added || !slices.Contains(watched, folder)
		case errors.Is(addErr, fs.ErrNotExist), errors.Is(addErr, fs.ErrPermission):
			// Reading reports these, unless this is only the folder above a path.
		default:
			err = fmt.Errorf("cannot watch %s, so send SIGHUP after editing it: %w", folder, addErr)
		}
	}
	return added, err
}
