package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"time"
)

const (
	lockLasts      = 15 * time.Second
	renewLockEvery = 3 * time.Second
	longestPause   = 500 * time.Millisecond // between tries for a lock
)

// Lock waits until no other process has the name, or ctx ends. It is for work
// too long for a transaction. The lock of a process that dies lapses soon after.
func (s *Store) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		if unlock, err = s.tryLock(ctx, name); unlock != nil || err != nil {
			return unlock, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryLock returns nil and no error if another has the name.
func (s *Store) tryLock(ctx context.Context, name string) (unlock func(), err error) {
	holder := rand.Text()
	ctx = context.WithoutCancel(ctx) // a lock that is taken must also be given back
	if held, err := s.leaseLock(ctx, name, holder); !held || err != nil {
		return nil, err
	}
	stop, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			// After a failure of either, the lock lapses.
			select {
			case <-time.After(renewLockEvery):
				_, _ = s.leaseLock(ctx, name, holder)
			case <-stop:
				_, _ = s.changeLock(ctx, name, `DELETE FROM locks WHERE name = $1 AND holder = $2`, holder)
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-done
	}, nil
}

func (s *Store) leaseLock(ctx context.Context, name, holder string) (held bool, err error) {
	now := time.Now()
	return s.changeLock(ctx, name, `INSERT INTO locks (name, holder, expires_at) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET holder = $2, expires_at = $3 WHERE locks.holder = $2 OR locks.expires_at <= $4`,
		holder, millis(now.Add(lockLasts)), millis(now))
}

func (s *Store) changeLock(ctx context.Context, name, statement string, args ...any) (changed bool, err error) {
	err = s.writeKeys(ctx, []string{"lock " + name}, func(tx *sql.Tx) error {
		n, err := execCount(ctx, tx, statement, append([]any{name}, args...)...)
		changed = n == 1
		return err
	})
	return changed, err
}
