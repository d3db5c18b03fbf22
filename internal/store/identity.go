package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// SealKey names the key that seals sessions. Every store that a server has used has
// one, and so have its backups, which makes it the store's identity too.
const SealKey = "seal"

// ID tells this store and its backups from any other. It is empty until the store has been pinned once.
func (s *Store) ID(ctx context.Context) (string, error) {
	seal, err := queryRow(ctx, s.db, oneColumn[string], `SELECT value FROM settings WHERE name = $1`, "key:"+SealKey)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return idOf(seal), err
}

func idOf(seal string) string {
	sum := sha256.Sum256([]byte("postern store id " + seal))
	return hex.EncodeToString(sum[:16])
}

type pinned struct {
	id   string
	file fs.FileInfo // nil on PostgreSQL
}

// Pin returns the store's ID, and gives it one if need be. From then on
// [Store.Access] fails if the store is deleted, emptied or swapped for another.
// Call it before other goroutines use the store.
func (s *Store) Pin(ctx context.Context) (id string, err error) {
	seal, err := s.Key(ctx, SealKey)
	if err != nil {
		return "", err
	}
	s.pinned = &pinned{id: idOf(hex.EncodeToString(seal))}
	if !s.Shared() {
		s.pinned.file, err = os.Stat(s.path)
	}
	return s.pinned.id, err
}

func (s *Store) checkPinned(seal string) error {
	if s.pinned == nil {
		return nil
	}
	// SQLite would carry on in a file that has lost its name, where no command reaches it.
	if s.pinned.file != nil {
		if now, err := os.Stat(s.path); err != nil || now.Size() == 0 || !os.SameFile(now, s.pinned.file) {
			return fmt.Errorf("%s was deleted, emptied or replaced while Postern ran; put it back, or stop Postern and restore a backup", s.path)
		}
	}
	if idOf(seal) != s.pinned.id {
		return errors.New("the database was emptied or replaced while Postern ran; restore a backup")
	}
	return nil
}

// NoteReplaced tells the audit log that the operator has given up an earlier store for this one.
func (s *Store) NoteReplaced(ctx context.Context) error {
	return addNote(ctx, s.writer, "store_replaced", NoteFields{})
}
