package audit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/store"
)

const (
	// chainFile names the folder's chain in the database. A new folder starts another.
	chainFile = "chain"

	batchLines = 1000
	batchBytes = 2 << 20
)

var errDiverged = errors.New("the database has records that the files do not")

// sharer copies the files to the database. Like a [copier] it delays no call,
// and after an outage or a crash it carries on where the copy ends.
type sharer struct {
	log     *Log
	store   *store.Store
	replica string

	files   *tail            // nil until the copy's end has been found
	chain   store.AuditChain // as it will be once the batch is stored
	stored  string           // the head in the database
	batch   []store.AuditRecord
	bytes   int
	pruneTo uint64
}

// Share copies the log to a store that replicas share, until the log is closed.
// replica is this server's name, for people to read.
func (l *Log) Share(state *store.Store, replica string) {
	s := &sharer{log: l, store: state, replica: replica}
	ctx, giveUp := context.WithCancel(context.Background())
	stop, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		s.run(ctx, stop)
	}()
	l.endShare = func() {
		defer giveUp()
		defer time.AfterFunc(copyPatience, giveUp).Stop()
		close(stop)
		<-done
	}
}

func (s *sharer) run(ctx context.Context, stop <-chan struct{}) {
	defer s.letGo()
	upkeep, failing := rate.Sometimes{Interval: upkeepEvery}, false
	for stopped := false; !stopped; {
		select {
		case <-stop:
			stopped = true
		case <-time.After(followEvery):
		}
		err := s.catchUp(ctx)
		if err == nil && !stopped {
			upkeep.Do(func() { err = errors.Join(s.flush(ctx), s.pruneRetired(ctx)) })
		}
		if err != nil {
			s.letGo()
			if !failing || stopped {
				s.log.log.Error("the database's copy of the audit log is behind; the files have every record, and the copy will catch up", "error", err)
			}
		}
		failing = err != nil
	}
}

func (s *sharer) letGo() {
	if s.files != nil {
		s.files.files.current.Close()
	}
	*s = sharer{log: s.log, store: s.store, replica: s.replica}
}

func (s *sharer) catchUp(ctx context.Context) (err error) {
	if s.files != nil {
		err = s.files.readNew()
	} else if err = s.resume(ctx); errors.Is(err, errDiverged) {
		s.log.log.Warn("the audit files differ from their copy in the database, as after a power cut or a restore; that copy is kept, and they are copied anew", "chain", s.chain.ID)
		s.letGo()
		if err = os.Remove(filepath.Join(s.log.dir, chainFile)); err == nil {
			err = s.resume(ctx)
		}
	}
	if err != nil || len(s.batch) == 0 {
		return err
	}
	return s.flush(ctx)
}

// resume reads the files from the record with which the copy ends.
func (s *sharer) resume(ctx context.Context) error {
	id, err := chainOf(s.log.dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && id == "" {
		id = strings.ToLower(rand.Text()[:12])
		err = os.WriteFile(filepath.Join(s.log.dir, chainFile), []byte(id+"\n"), 0o600)
	}
	if err != nil {
		return err
	}
	if s.chain, err = s.store.AuditChain(ctx, id); err != nil {
		return err
	}
	s.chain.ID, s.chain.Replica, s.stored = id, s.replica, s.chain.Head
	files, err := takeSnapshot(s.log.dir)
	if err != nil {
		return err
	}
	end, reached := s.chain.LastSeq, s.chain.LastSeq == 0
	s.files = &tail{dir: s.log.dir, lines: newLineReader(), files: files, each: func(line []byte) error {
		h, err := parseHeader(line)
		reached = reached || h.Seq >= end
		switch {
		case err != nil:
			return nil //nolint:nilerr // a damaged line leaves a gap, which verifying the copy reports
		case h.Seq == end && hash(sha256.Sum256(line)).String() != s.chain.Head && s.chain.LastSeq == end:
			return errDiverged
		case h.Seq <= s.chain.LastSeq:
			return nil
		}
		return s.add(ctx, h, line)
	}}
	rotated := files.rotated
	for len(rotated) > 1 && filepath.Base(rotated[1]) <= rotatedName(end) {
		rotated = rotated[1:]
	}
	if err := s.files.readFrom(rotated); err != nil || reached {
		return err
	}
	return errDiverged
}

func chainOf(dir string) (string, error) {
	id, err := os.ReadFile(filepath.Join(dir, chainFile))
	return strings.TrimSpace(string(id)), err
}

func (s *sharer) add(ctx context.Context, h header, line []byte) error {
	s.batch = append(s.batch, store.AuditRecord{Seq: h.Seq, Written: h.Time.UnixMicro(), Line: string(line)})
	s.chain.LastSeq, s.chain.Head, s.chain.Written = h.Seq, hash(sha256.Sum256(line)).String(), h.Time
	// The copy loses what the files have lost, and the same event vouches for that.
	if event := new(pruned); h.Event == prunedEvent && json.Unmarshal(line, event) == nil {
		s.pruneTo = max(s.pruneTo, event.LastSeq)
	}
	if s.bytes += len(line); len(s.batch) < batchLines && s.bytes < batchBytes && s.pruneTo == 0 {
		return nil
	}
	return s.flush(ctx)
}

func (s *sharer) flush(ctx context.Context) error {
	s.chain.Seen = time.Now()
	if err := s.store.ExtendAudit(ctx, s.chain, s.stored, s.batch, s.pruneTo); err != nil {
		return err
	}
	s.stored, s.batch, s.bytes, s.pruneTo = s.chain.Head, s.batch[:0], 0, 0
	return nil
}
