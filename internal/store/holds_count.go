package store

import "context"

// CountOpenHolds counts the holds in a state that is not an end.
func (s *Store) CountOpenHolds(ctx context.Context, state string) (int, error) {
	return queryRow(ctx, s.db, oneColumn[int], `SELECT COUNT(*) FROM holds WHERE ended_at = 0 AND state = $1`, state)
}
