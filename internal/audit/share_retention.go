package audit

import (
	"context"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/store"
)

// retiredAfter is how long a replica must have been silent for others to look after its copy.
const retiredAfter = time.Hour

// pruneRetired deletes the copies of replicas that have gone, oldest first. Each
// goes whole, since nothing can be added to its chain to vouch for a later start.
func (s *sharer) pruneRetired(ctx context.Context) error {
	s.log.mu.Lock()
	keep := s.log.retention
	s.log.mu.Unlock()
	if keep == (Retention{}) {
		return nil
	}
	chains, err := s.store.AuditChains(ctx)
	if err != nil {
		return err
	}
	chains = slices.DeleteFunc(chains, func(c store.AuditChain) bool { return time.Since(c.Seen) < retiredAfter })
	steady := s.log.clock.Steady(s.log.now())
	var total int64
	for _, chain := range chains {
		total += chain.Bytes
	}
	for _, chain := range chains {
		var reason string
		switch {
		case keep.MaxBytes > 0 && total > keep.MaxBytes:
			reason = "size"
		case steady && keep.MaxAge > 0 && time.Since(chain.Written) > keep.MaxAge:
			reason = "age"
		default:
			return nil
		}
		if err := s.store.DeleteAuditChain(ctx, chain, reason); err != nil {
			return err
		}
		total -= chain.Bytes
	}
	return nil
}
