// Package clock says when the time of day can be trusted enough to delete by it.
package clock

import (
	"sync"
	"time"
)

const (
	// TrustAfter is how long a wrong clock has to be put right in, before anything is deleted by it.
	TrustAfter = 12 * time.Hour
	// Smaller steps are what time servers make.
	smallestJump = time.Minute
)

// Watch notices when the time of day jumps, by comparing it with the time that has really passed.
// Its first look counts as a jump, since a machine can start with a wrong clock. The zero value is ready.
type Watch struct {
	mu     sync.Mutex
	shown  time.Time // the time of day at the last look
	looked time.Time // these two are read only for their monotonic part
	jumped time.Time
}

// Steady reports whether the clock, which shows this time now, has run for [TrustAfter] without a jump.
func (w *Watch) Steady(shown time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	shown = shown.Round(0)
	if w.looked.IsZero() || (shown.Sub(w.shown)-now.Sub(w.looked)).Abs() > smallestJump {
		w.jumped = now
	}
	w.shown, w.looked = shown, now
	return now.Sub(w.jumped) >= TrustAfter
}
