package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAClockIsTrustedOnlyLongAfterItsLastJump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var watch Watch
		for i, step := range []struct {
			passes, ahead time.Duration
			steady        bool
		}{
			{0, 0, false},
			{TrustAfter - time.Second, 0, false},
			{time.Second, 30 * time.Second, true},
			{time.Minute, 400 * 24 * time.Hour, false},
			{time.Hour, 0, false},
			{TrustAfter - time.Second, 0, false},
			{time.Second, 0, true},
		} {
			time.Sleep(step.passes)
			if got := watch.Steady(time.Now().Add(step.ahead)); got != step.steady {
				t.Errorf("step %d: steady is %t", i, got)
			}
		}
	})
}
