package store

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
)

// Certificates is where replicas keep their ACME account, certificates and open challenges.
func (s *Store) Certificates() certmagic.Storage { return &certificates{store: s} }

type certificates struct {
	store *Store
	held  sync.Map // a lock's name to its unlock
}

var _ certmagic.TryLocker = (*certificates)(nil)

// atOrUnder selects the file $1, or all in the folder $1.
const atOrUnder = ` FROM certificates WHERE path = $1 OR $1 = '' OR substr(path, 1, length($1) + 1) = $1 || '/'`

func putCertificate(ctx context.Context, q querier, path string, content []byte) error {
	_, err := q.ExecContext(ctx, `INSERT INTO certificates (path, content, modified_at) VALUES ($1, $2, $3)
		ON CONFLICT (path) DO UPDATE SET content = excluded.content, modified_at = excluded.modified_at`,
		path, base64.StdEncoding.EncodeToString(content), millis(time.Now()))
	return err
}

func (c *certificates) Store(ctx context.Context, key string, value []byte) error {
	return putCertificate(ctx, c.store.writer, key, value)
}

func (c *certificates) Load(ctx context.Context, key string) ([]byte, error) {
	content, err := queryRow(ctx, c.store.db, oneColumn[string], `SELECT content FROM certificates WHERE path = $1`, key)
	if errors.Is(err, ErrNotFound) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(content)
}

func (c *certificates) Delete(ctx context.Context, key string) error {
	_, err := c.store.writer.ExecContext(ctx, `DELETE`+atOrUnder, key)
	return err
}

func (c *certificates) Exists(ctx context.Context, key string) bool {
	_, err := c.Stat(ctx, key)
	return err == nil
}

func (c *certificates) Stat(ctx context.Context, key string) (certmagic.KeyInfo, error) {
	var path, content string
	info, err := queryRow(ctx, c.store.db, func(i *certmagic.KeyInfo) []any { return []any{&path, &content, (*millis)(&i.Modified)} },
		`SELECT path, content, modified_at`+atOrUnder+` ORDER BY modified_at DESC LIMIT 1`, key)
	if errors.Is(err, ErrNotFound) {
		err = fs.ErrNotExist
	}
	if info.Key, info.IsTerminal = key, path == key; info.IsTerminal {
		info.Size = int64(base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(content, "="))))
	}
	return info, err
}

func (c *certificates) List(ctx context.Context, folder string, recursive bool) ([]string, error) {
	paths, err := queryRows(ctx, c.store.db, oneColumn[string], `SELECT path`+atOrUnder, folder)
	if err == nil && len(paths) == 0 {
		err = fs.ErrNotExist
	}
	var keys []string
	for _, path := range paths {
		for end := len(folder) + 1; end <= len(path); end++ {
			if end == len(path) || path[end] == '/' {
				if keys = append(keys, path[:end]); !recursive {
					break
				}
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

func (c *certificates) Lock(ctx context.Context, name string) error {
	for {
		unlock, err := c.store.Lock(ctx, "certmagic "+name)
		if err == nil {
			c.held.Store(name, unlock)
			return nil
		}
		// certmagic does not try again after a failure here, and the replica would stay without a certificate.
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return err
		}
	}
}

func (c *certificates) TryLock(ctx context.Context, name string) (bool, error) {
	unlock, err := c.store.tryLock(ctx, "certmagic "+name)
	if unlock != nil {
		c.held.Store(name, unlock)
	}
	return unlock != nil, err
}

func (c *certificates) Unlock(_ context.Context, name string) error {
	unlock, held := c.held.LoadAndDelete(name)
	if !held {
		return fmt.Errorf("the lock %s is not held", name)
	}
	unlock.(func())()
	return nil
}
