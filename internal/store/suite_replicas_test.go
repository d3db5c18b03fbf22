package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
)

func writesDoNotOverlap(s *subject) {
	ctx := s.Context()
	var turn atomic.Int32
	add := func(tx *sql.Tx) error {
		n, err := setting[int](ctx, tx, "n")
		return errors.Join(err, putSetting(ctx, tx, "n", n+1))
	}
	s.ok(s.write(ctx, add))
	s.race(func(in *Store) error {
		switch turn.Add(1) % 4 {
		case 0:
			return in.writeKeys(ctx, []string{"a", "b"}, add)
		case 1:
			return in.writeKeys(ctx, []string{"b", "a"}, add)
		case 2:
			return errorOf(in.writer.ExecContext(ctx, `UPDATE settings SET value = CAST(CAST(value AS BIGINT) + 1 AS TEXT) WHERE name = 'n'`))
		}
		return in.write(ctx, add)
	})
	s.equal(valueOf(setting[int](ctx, s.db, "n")), 21)
}

func oneProcessGetsEachNote(s *subject) {
	for range 5 {
		s.ok(s.SetOff(s.Context(), true))
	}
	var delivered atomic.Int32
	s.race(func(in *Store) error {
		return in.DeliverNotes(s.Context(), func(string, any) error { delivered.Add(1); return nil })
	})
	s.equal(delivered.Load(), int32(5))
}

func namesHoldAnyBytes(s *subject) {
	ctx := s.Context()
	for _, name := range []string{"a", "a\x00", "a\xff", "a\ufffd", "a" + escape, "a" + escape + "00", "'é\\"} {
		mark := []Mark{{name, noon.Add(time.Hour)}}
		s.ok(errorOf(s.AddMarks(ctx, name, mark, MarkSource{At: noon}, 1)))
		s.equal(valueOf(s.other.Marks(ctx, name, noon)), mark)
		s.is(errorOf(s.Client(ctx, name, noon)), ErrNotFound)
	}
}

func aLockHasOneHolder(s *subject) {
	ctx := s.Context()
	var inside atomic.Int32
	s.equal(s.race(func(in *Store) error {
		unlock, err := in.Lock(ctx, "job")
		if err != nil {
			return err
		}
		defer unlock()
		defer inside.Add(-1)
		if inside.Add(1) != 1 {
			return errors.New("two hold the lock")
		}
		return errorOf(in.Off(ctx))
	}), 20)

	// A holder that has died renews nothing.
	s.equal(valueOf(s.leaseLock(ctx, "job", "dead")), true)
	valueOf(s.other.Lock(ctx, "another job"))()
	brief, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
	defer cancel()
	s.is(errorOf(s.other.Lock(brief, "job")), context.DeadlineExceeded)
	valueOf(s.writer.ExecContext(ctx, `UPDATE locks SET expires_at = expires_at - $1`, lockLasts.Milliseconds()))
	valueOf(s.other.Lock(ctx, "job"))()
}

// certificatesAreKeptAsFiles takes certmagic's own storage for the measure.
func certificatesAreKeptAsFiles(s *subject) {
	ctx := s.Context()
	story := func(storage certmagic.Storage) (told []string) {
		tell := func(value any, err error) {
			told = append(told, fmt.Sprint(value, err == nil, errors.Is(err, fs.ErrNotExist)))
		}
		for _, key := range []string{"a/b/c", "a/b/d", "a/e", "ab/f", "a/e"} {
			s.ok(storage.Store(ctx, key, []byte("\x00\xff"+key)))
		}
		for range 2 {
			for _, key := range []string{"a", "a/b", "ab", "a_", "none"} {
				tell(storage.List(ctx, key, false))
				tell(storage.List(ctx, key, true))
				tell(storage.Exists(ctx, key), nil)
			}
			for _, key := range []string{"a/b/c", "a/e", "a/none"} {
				tell(storage.Load(ctx, key))
				info, err := storage.Stat(ctx, key)
				tell([]any{info.IsTerminal, info.Size}, err)
			}
			s.ok(storage.Delete(ctx, "a/b"))
		}
		return told
	}
	s.equal(story(s.Certificates()), story(&certmagic.FileStorage{Path: s.TempDir()}))

	here, there := s.Certificates(), s.other.Certificates().(certmagic.TryLocker)
	s.ok(here.Lock(ctx, "order"))
	s.equal(valueOf(there.TryLock(ctx, "order")), false)
	s.ok(here.Unlock(ctx, "order"))
	s.equal(valueOf(there.TryLock(ctx, "order")), true)
	s.ok(there.Unlock(ctx, "order"))
}

func auditCopiesGrowAtTheirHeads(s *subject) {
	ctx, chain := s.Context(), AuditChain{ID: "a", Replica: "here", LastSeq: 1200, Head: "h", Written: noon, Seen: noon}
	var records []AuditRecord
	for seq := range chain.LastSeq {
		records = append(records, AuditRecord{Seq: seq + 1, Written: noon.UnixMicro() + int64(seq/700), Line: fmt.Sprintf("é%04d", seq+1)})
	}
	s.ok(s.ExtendAudit(ctx, chain, "", records, 100))
	s.is(s.other.ExtendAudit(ctx, chain, "", records, 0), ErrChainMoved)
	chain.Bytes = 1100 * int64(len("é0000"))
	s.equal(valueOf(s.other.AuditChains(ctx)), []AuditChain{chain})
	read := func(wanted AuditLines) (lines []string) {
		s.ok(s.AuditNewestFirst(ctx, wanted, func(line []byte) bool { lines = append(lines, string(line)); return true }))
		return lines
	}
	all := read(AuditLines{Before: noon.Add(time.Second)})
	s.equal([]any{len(all), all[0], all[1099], len(read(AuditLines{Before: noon.Add(time.Microsecond)}))}, []any{1100, "é1200", "é0101", 600})
	s.equal(len(read(AuditLines{Since: noon.Add(time.Microsecond), Before: noon.Add(time.Second)})), 500)
	s.equal(read(AuditLines{Before: noon.Add(time.Second), WithAll: []string{"é01", "23"}, OrWith: "é1200"}), []string{"é1200", "é0123"})
	s.equal(len(read(AuditLines{Before: noon.Add(time.Second), WithAll: []string{"é_"}, OrWith: `%\`})), 0)

	stale := chain
	stale.Seen = noon.Add(-time.Minute)
	s.ok(s.DeleteAuditChain(ctx, stale, "age"))
	s.equal(valueOf(s.AuditChain(ctx, "a")), chain)
	s.ok(s.DeleteAuditChain(ctx, chain, "age"))
	s.equal([]int{len(valueOf(s.AuditChains(ctx))), len(read(AuditLines{Before: noon.Add(time.Second)}))}, []int{0, 0})

	// Pruning takes off what adding put on, whatever a caller's text.
	s.ok(s.ExtendAudit(ctx, chain, "", []AuditRecord{{Seq: 1, Line: escape}}, 1))
	s.equal(valueOf(s.AuditChain(ctx, "a")).Bytes, int64(0))
}

func aBackupHasEveryRow(s *subject) {
	fillSample(s)
	dir := s.TempDir()
	path := filepath.Join(dir, FileName)
	s.ok(s.other.Backup(s.Context(), path))
	s.equal([]any{len(valueOf(os.ReadDir(dir))), valueOf(os.Stat(path)).Mode().Perm()}, []any{1, fs.FileMode(0o600)})
	s.equal(s.Backup(s.Context(), path) != nil, true)
	checkSample(&subject{T: s.T, Store: openIn(s.T, dir)})
}
