package store

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"
)

// MaxFirings is how many rules' times are kept. Past it, the one that fired longest ago makes way.
const MaxFirings = 2000

// Firings says when each rule last fired, by its key.
func (s *Store) Firings(ctx context.Context) (map[string]time.Time, error) {
	return setting[map[string]time.Time](ctx, s.db, "firings")
}

// NoteFirings keeps the later time for each key.
func (s *Store) NoteFirings(ctx context.Context, fired map[string]time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		stored, err := setting[map[string]time.Time](ctx, tx, "firings")
		if err != nil {
			return err
		}
		all := maps.Clone(fired)
		for key, at := range stored {
			if at.After(all[key]) {
				all[key] = at
			}
		}
		newestFirst := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return all[b].Compare(all[a]) })
		for _, key := range newestFirst[min(len(all), MaxFirings):] {
			delete(all, key)
		}
		return putSetting(ctx, tx, "firings", all)
	})
}
