package server

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryIsReleasedOnceAfterABurstAndNotDuringIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allocated, releases atomic.Uint64
		go releaseWhenIdle(t.Context(), func() { releases.Add(1) }, allocated.Load)
		for range 60 {
			allocated.Add(worthReleasing)
			time.Sleep(time.Second)
		}
		during := releases.Load()
		time.Sleep(time.Hour)
		if during != 0 || releases.Load() != 1 {
			t.Errorf("%d releases during the burst, and %d in all", during, releases.Load())
		}
	})
}
