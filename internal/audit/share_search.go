package audit

import (
	"cmp"
	"context"
	"time"

	"github.com/postern-mcp/postern/internal/store"
)

// Shared is the logs of all replicas, as the database has them.
type Shared struct{ Store *store.Store }

// Search is [Files.Search] over all of them. It reads less at a time, since that crosses a network.
func (all Shared) Search(ctx context.Context, q Query, each func(at time.Time, line []byte) bool) (next time.Time, err error) {
	s := newSearch(q, searchBytes/4, each)
	lines := store.AuditLines{Since: q.Since, Before: cmp.Or(q.Before, time.Now().AddDate(1, 0, 0)), WithAll: q.Hint.All, OrWith: q.Hint.Or}
	err = all.Store.AuditNewestFirst(ctx, lines, func(line []byte) bool {
		s.look(line)
		return !s.ended
	})
	return s.next, err
}
