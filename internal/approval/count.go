package approval

import "context"

// CountPending counts the holds that wait, without reading them.
func (s *Service) CountPending(ctx context.Context) (int, error) {
	return s.store.CountOpenHolds(ctx, string(Pending))
}
