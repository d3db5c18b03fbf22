package server

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	idleCheckEvery = 5 * time.Second
	idleBytes      = 1 << 20  // allocated between two checks
	worthReleasing = 16 << 20 // allocated since the last release
)

// ReleaseMemoryWhenIdle gives the system back what a burst of work has used, such as reading
// a large OpenAPI document. Go would keep twice the heap that is in use for as long as it runs.
func ReleaseMemoryWhenIdle(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	releaseWhenIdle(ctx, debug.FreeOSMemory, func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	})
}

func releaseWhenIdle(ctx context.Context, release func(), allocated func() uint64) {
	for atCheck, atRelease := uint64(0), uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(idleCheckEvery):
		}
		now := allocated()
		if now-atCheck < idleBytes && now-atRelease >= worthReleasing {
			release()
			atRelease = now
		}
		atCheck = now
	}
}
