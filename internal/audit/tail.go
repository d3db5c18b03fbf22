package audit

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"
)

const followEvery = 200 * time.Millisecond

// Tail passes on the last n lines of the log in dir, oldest first. To follow, it
// then passes on each new line until ctx ends. A line is good only during the call.
func Tail(ctx context.Context, dir string, n int, follow bool, each func(line []byte) error) error {
	files, err := takeSnapshot(dir)
	if err != nil {
		return err
	}
	t := &tail{dir: dir, lines: newLineReader(), files: files}
	defer func() { t.files.current.Close() }()

	first, skip, err := t.findStart(n)
	if err != nil {
		return err
	}
	t.each = func(line []byte) error {
		if skip > 0 {
			skip--
			return nil
		}
		return each(line)
	}
	if err := t.readFrom(t.files.rotated[first:]); err != nil || !follow {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followEvery):
		}
		if err := t.readNew(); err != nil {
			return err
		}
	}
}

type tail struct {
	dir    string
	lines  lineReader
	files  *snapshot
	offset int64 // in files.current
	each   func(line []byte) error
}

// findStart returns the rotated file in which the last n lines start, and how
// many lines come before them from there.
func (t *tail) findStart(n int) (first, skip int, err error) {
	total := 0
	count := func([]byte) error { total++; return nil }
	_, _, err = t.lines.read(t.files.current, 0, count)
	for first = len(t.files.rotated); err == nil && total < n && first > 0; {
		first--
		err = t.readUnlessPruned(t.files.rotated[first], count)
	}
	return first, max(0, total-n), err
}

func (t *tail) readUnlessPruned(path string, each func(line []byte) error) error {
	if _, err := t.lines.readPath(path, each); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// readFrom reads some of the rotated files, and then the current one.
func (t *tail) readFrom(rotated []string) (err error) {
	t.offset = 0
	for _, path := range rotated {
		if err := t.readUnlessPruned(path, t.each); err != nil {
			return err
		}
	}
	t.offset, _, err = t.lines.read(t.files.current, 0, t.each)
	return err
}

func (t *tail) readNew() (err error) {
	old := t.files.current
	// Asked before reading, so that no line written just before a rotation is lost.
	rotated := !isAt(old, old.Name())
	if info, err := old.Stat(); err == nil && info.Size() < t.offset {
		t.offset = 0 // someone emptied it
	}
	if t.offset, _, err = t.lines.read(old, t.offset, t.each); err != nil || !rotated {
		return err
	}
	files, err := takeSnapshot(t.dir)
	if err != nil {
		return err
	}
	defer old.Close()
	known := t.files.rotated
	t.files = files
	return t.readFrom(slices.DeleteFunc(slices.Clone(files.rotated), func(path string) bool {
		return len(known) > 0 && path <= known[len(known)-1] || isAt(old, path)
	}))
}
