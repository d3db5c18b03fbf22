package store

import (
	"context"
	"database/sql"
	"time"
)

// Few clients say when a session ends, so a caller's oldest subscriptions make room.
const maxSubscriptionsPerCaller = 5000

// Subscription is a 2025 session's interest in one resource. URI is a JSON string.
type Subscription struct{ Caller, Session, Upstream, URI string }

// SetSubscription keeps a subscription, or forgets it.
func (s *Store) SetSubscription(ctx context.Context, sub Subscription, keep bool) error {
	id := hashKey(sub.Session + " " + sub.Upstream + " " + sub.URI)
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM subscriptions WHERE id = $1 OR id IN (
			SELECT id FROM subscriptions WHERE caller = $2 ORDER BY created_at DESC LIMIT 1 OFFSET $3)`, id, sub.Caller, maxSubscriptionsPerCaller-1)
		if err == nil && keep {
			_, err = tx.ExecContext(ctx, `INSERT INTO subscriptions (id, session, upstream, uri, caller, created_at) VALUES ($1, $2, $3, $4, $5, $6)`,
				id, sub.Session, sub.Upstream, sub.URI, sub.Caller, millis(time.Now()))
		}
		return err
	})
}

// SubscribedURIs returns a session's subscriptions at one upstream.
func (s *Store) SubscribedURIs(ctx context.Context, session, upstream string) ([]string, error) {
	return queryRows(ctx, s.db, oneColumn[string], `SELECT uri FROM subscriptions WHERE session = $1 AND upstream = $2`, session, upstream)
}
