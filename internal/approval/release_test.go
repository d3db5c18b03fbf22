package approval

import (
	"errors"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/store"
)

// The store keeps milliseconds, so a hold comes due a little before it expires.
func TestAHoldWithNoTimerIsNotApprovedJustBeforeItExpires(t *testing.T) {
	now := time.Now()
	r := &record{details{HeldCall: HeldCall{State: Pending, Expires: now.Add(time.Microsecond)}}, &store.HoldRow{Due: now}}
	if err := r.advance(now); !errors.Is(err, errMovedOn) || r.State != Pending {
		t.Errorf("the hold is %s (%v)", r.State, err)
	}
	if err := r.advance(r.Expires); err != nil || r.State != Expired {
		t.Errorf("at its end the hold is %s (%v)", r.State, err)
	}
}
