package audit

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func folderSize(t *testing.T, dir string) (total int64) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		total += info.Size()
	}
	return total
}

// prunedLog has had its first files deleted, and has several left.
func prunedLog(t *testing.T) (dir, earlyHead string) {
	dir = t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l := open(t, dir, 2000)
		appendNotes(t, l, 3)
		earlyHead = l.head.String()
		l.SetRetention(Retention{MaxBytes: 8000})
		for range 100 {
			appendNotes(t, l, 1)
			synctest.Wait()
			if size := folderSize(t, dir); size > 8000 {
				t.Fatalf("the folder has %d bytes", size)
			}
		}
	})
	return dir, earlyHead
}

func TestRetentionBySizeKeepsTheRestVerifiable(t *testing.T) {
	dir, earlyHead := prunedLog(t)
	appendNotes(t, open(t, dir, 2000), 1)
	summary, err := Verify(dir, "")
	if err != nil || summary.Pruned < 60 || summary.PrunedBy <= summary.Pruned || summary.Files < 4 || int(summary.Records) != len(allLines(t, dir)) {
		t.Fatalf("got %+v, %v", summary, err)
	}
	if _, err := Verify(dir, summary.Head); err != nil {
		t.Error(err)
	}
	if _, err := Verify(dir, earlyHead); err == nil || !strings.Contains(err.Error(), "which retention deleted") {
		t.Errorf("a head among the deleted records: %v", err)
	}
}

func TestRetentionIsNoCoverForTampering(t *testing.T) {
	for name, c := range map[string]struct {
		tamper func(t *testing.T, oldest string)
		want   string
	}{
		"one more file": {func(t *testing.T, oldest string) { must(t, os.Remove(oldest)) }, "is the file OLDEST missing"},
		"one more line": {func(t *testing.T, oldest string) {
			rewrite(t, oldest, func(l []string) []string { return l[1:] })
		}, "OLDEST line 1: records"},
		"the first line": {func(t *testing.T, oldest string) { rewrite(t, oldest, replaceIn(1, "}", " }")) }, "OLDEST line 1: record "},
	} {
		t.Run(name, func(t *testing.T) {
			dir, _ := prunedLog(t)
			rotated, _ := rotatedFiles(dir)
			c.tamper(t, rotated[0])
			if _, err := Verify(dir, ""); err == nil || !strings.Contains(err.Error(), strings.Replace(c.want, "OLDEST", filepath.Base(rotated[0]), 1)) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestRetentionByAgeReachesAQuietServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		has := func(text string) bool { return strings.Contains(strings.Join(allLines(t, dir), ""), text) }
		// The server is down between the steps, so ages must come from the records.
		step := func(down time.Duration, text string) {
			time.Sleep(down)
			l := open(t, dir, rotateBytes)
			l.SetRetention(Retention{MaxAge: 7 * 24 * time.Hour})
			synctest.Wait()
			must(t, l.Append("note", note{text}))
			must(t, l.Close())
		}
		step(0, "first")
		step(6*24*time.Hour, "second")
		if !has("first") {
			t.Error("a record was deleted early")
		}
		step(2*24*time.Hour, "third")
		step(13*time.Hour, "fourth")
		if summary := wantRecords(t, dir, 4); summary.Pruned != 1 || has("first") || !has("second") || !has(`"reason":"age"`) {
			t.Errorf("got %+v, %s", summary, allLines(t, dir))
		}
	})
}

func TestAClockThatJumpsForwardPrunesNothing(t *testing.T) {
	const day = 24 * time.Hour
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		has := func(text string) bool { return strings.Contains(strings.Join(allLines(t, dir), ""), text) }
		var ahead atomic.Int64
		start := func() *Log {
			l := open(t, dir, rotateBytes)
			synctest.Wait()
			l.now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
			l.SetRetention(Retention{MaxAge: 7 * day})
			synctest.Wait()
			return l
		}
		l := start()
		must(t, l.Append("note", note{"true time"}))
		time.Sleep(2 * day)
		ahead.Store(int64(400 * day))
		for range 3 { // while it runs, and across restarts
			must(t, l.Append("note", note{"wrong time"}))
			time.Sleep(3 * time.Hour)
			must(t, l.Close())
			l = start()
		}
		ahead.Store(0)
		time.Sleep(day)
		if !has("true time") {
			t.Fatal("the wrong clock deleted a record")
		}
		must(t, l.Append("note", note{"later"}))
		time.Sleep(9 * day)
		if has("true time") || has("wrong time") || has("later") {
			t.Errorf("retention stopped for good: %s", allLines(t, dir))
		}
		must(t, l.Close())
	})
}

func TestVerifyAndTailBesideRetention(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 4000)
	l.SetRetention(Retention{MaxBytes: 16000})
	for range 20 {
		var writer sync.WaitGroup
		writer.Go(func() { appendNotes(t, l, 30) })
		if _, err := Verify(dir, ""); err != nil {
			t.Error(err)
		}
		allLines(t, dir)
		writer.Wait()
	}
}

// fillDisk makes writes fail as on a full disk, until the result is called.
func fillDisk(t *testing.T, l *Log) (free func()) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no /dev/full")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.file
	l.file = full
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.file = file
		full.Close()
	}
}

func TestRetentionMakesRoomOnAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, _ := threeFiles(t)
		l := open(t, dir, 2000)
		free := fillDisk(t, l)
		if err := l.Append("note", nil); err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()+"; free some space") {
			t.Errorf("Append: %v", err)
		}
		l.SetRetention(Retention{MaxBytes: 3000})
		synctest.Wait()
		if rotated, _ := rotatedFiles(dir); len(rotated) != 1 {
			t.Errorf("left: %v", rotated)
		}
		free()
		time.Sleep(upkeepEvery + time.Second)
		appendNotes(t, l, 1)
		if summary := wantRecords(t, dir, 12); summary.Pruned != 5 {
			t.Errorf("got %+v", summary)
		}
	})
}

func TestUnwritableFolderIsTriedAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "audit")
	l := open(t, dir, 1)
	appendNotes(t, l, 2)
	// Unlike a mode, a file in the folder's place also stops root.
	must(t, os.Rename(dir, dir+".away"))
	must(t, os.WriteFile(dir, nil, 0o600))
	if err := l.Append("note", nil); err == nil || !strings.Contains(err.Error(), "not a directory") {
		t.Errorf("Append: %v", err)
	}
	must(t, os.Remove(dir))
	must(t, os.Rename(dir+".away", dir))
	appendNotes(t, l, 2)
	wantRecords(t, dir, 4)
}

func TestDeletedFolderIsMadeAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "audit")
	l := open(t, dir, 1)
	appendNotes(t, l, 2)
	must(t, os.RemoveAll(dir))
	appendNotes(t, l, 1)
	if _, err := Verify(dir, ""); err == nil || !strings.Contains(err.Error(), "records 1 to 2 were removed") {
		t.Errorf("Verify: %v", err)
	}
	if _, err := Open(dir, l.log); err == nil {
		t.Error("the new folder is not locked")
	}
}

func TestStartAndTailReadNoOldFile(t *testing.T) {
	dir, _ := threeFiles(t)
	for _, first := range []uint64{1, 6} {
		path := filepath.Join(dir, rotatedName(first))
		must(t, os.Remove(path))
		must(t, os.Mkdir(path, 0o700)) // reading this fails
	}
	appendNotes(t, open(t, dir, rotateBytes), 1)
	if got := tailSeqs(t.Context(), t, dir, 3, false); fmt.Sprint(got) != "[14 15 16]" {
		t.Errorf("got %v", got)
	}
}

// BenchmarkLongLog compares a log of one nearly full file with one of a million records.
func BenchmarkLongLog(b *testing.B) {
	const perFile = 25000
	for _, records := range []int{perFile, 40 * perFile} {
		dir := b.TempDir()
		l := open(b, dir, rotateBytes)
		for i := range records {
			if i > 0 && i%perFile == 0 {
				l.mu.Lock()
				must(b, l.rotateNow())
				l.mu.Unlock()
			}
			must(b, l.Append("note", note{strings.Repeat("x", 250)}))
		}
		must(b, l.Close())
		for name, run := range map[string]func() error{
			"tail": func() error { return Tail(b.Context(), dir, 20, false, func([]byte) error { return nil }) },
			"start": func() error {
				l, err := Open(dir, slog.New(slog.DiscardHandler))
				must(b, err)
				return l.Close()
			},
			"verify": func() error { _, err := Verify(dir, ""); return err },
		} {
			b.Run(fmt.Sprint(name, "/", records), func(b *testing.B) {
				for b.Loop() {
					must(b, run())
				}
			})
		}
	}
}
