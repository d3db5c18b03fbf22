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
	// settleTime lets an editor finish saving, which takes several steps.
	settleTime = 150 * time.Millisecond
	// longestSettle keeps a busy folder from putting a reload off for ever.
	longestSettle = time.Second
)

// Watch reloads the policy when its files change, until ctx ends. After each
// reload it calls report with the revision in force, and the error if the edit
// was refused. A broken trial is left out until it is mended, and holds up no
// edit of the live files. Watch follows the paths of the latest successful [Engine.Reload].
func (e *Engine) Watch(ctx context.Context, report func(revision string, err error)) error {
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching the policy files: %w", err)
	}
	defer notifier.Close()
	w := watcher{engine: e, notifier: notifier, report: report}

	timer := time.NewTimer(0) // the files may have changed since they were loaded
	defer timer.Stop()
	var deadline time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			deadline = time.Time{}
			if !w.check() {
				continue
			}
		case <-e.reloaded:
		case <-notifier.Errors: // it means that events were lost, so look again
		case event := <-notifier.Events:
			if !w.matters(event) {
				continue
			}
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(longestSettle)
		}
		timer.Reset(min(settleTime, time.Until(deadline)))
	}
}

type watcher struct {
	engine   *Engine
	notifier *fsnotify.Watcher
	report   func(revision string, err error)
	files    []string // the real paths of the files last read
	refused  string   // the failure last reported, which is not repeated
}

// matters leaves out writes to other files, such as a log beside the policies.
func (w *watcher) matters(event fsnotify.Event) bool {
	return event.Op != fsnotify.Write || isRego(event.Name) || slices.Contains(w.files, event.Name)
}

// check reloads if the files differ from the policy in force. It reports whether
// to look again, because a folder was read before it was watched.
func (w *watcher) check() (again bool) {
	e := w.engine
	e.mu.Lock()
	found, err := readSources(e.options, false)
	again, watchErr := w.follow(found)
	changed := err == nil && found.wholeDigest() != e.Current().digest
	if changed {
		var set *Set
		if set, err = loadSet(found, e.options); set != nil {
			e.current.Store(set)
			if err != nil {
				err = fmt.Errorf("the live files are in force, but the trial is left out: %w", err)
			}
		}
	}
	revision := e.Current().Revision()
	e.mu.Unlock()

	refused := ""
	if err = errors.Join(err, watchErr); err != nil {
		refused = found.wholeDigest() + err.Error()
	}
	if refused != w.refused || (changed && err == nil) {
		w.report(revision, err)
	}
	w.refused = refused
	return again
}

// follow watches folders, never files, because editors save by renaming.
func (w *watcher) follow(found *sources) (added bool, err error) {
	w.files = found.realPaths
	wanted := slices.Clone(found.folders)
	for _, file := range found.realPaths {
		wanted = append(wanted, filepath.Dir(file))
	}
	slices.Sort(wanted)
	watched := w.notifier.WatchList()
	for _, folder := range watched {
		if !slices.Contains(wanted, folder) {
			_ = w.notifier.Remove(folder) // it fails only if the folder has gone
		}
	}
	for _, folder := range slices.Compact(wanted) {
		switch addErr := w.notifier.Add(folder); {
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
