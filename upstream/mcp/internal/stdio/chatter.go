package stdio

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	chatterBurst     = 1 << 20 // bytes
	chatterPerSecond = 1 << 10
	entryBytes       = 100 // what the log adds to each line
)

// Chatter bounds how much of a child's output reaches the log, and so the disk.
type Chatter struct {
	log       *slog.Logger
	allowance *rate.Limiter
	leftOut   atomic.Int64
	report    rate.Sometimes
}

// NewChatter returns a full allowance, which says in the log when it is used up.
func NewChatter(log *slog.Logger) *Chatter {
	return &Chatter{log: log, allowance: rate.NewLimiter(chatterPerSecond, chatterBurst), report: rate.Sometimes{Interval: time.Minute}}
}

// Allow reports whether a line of that many bytes may be logged.
func (c *Chatter) Allow(bytes int) bool {
	if c.allowance.AllowN(time.Now(), bytes+entryBytes) {
		return true
	}
	lines := c.leftOut.Add(1)
	c.report.Do(func() {
		c.log.Warn("upstream writes more than the log takes (1 MiB, then 1 KiB a second); lower its own log level", "lines_left_out", lines)
	})
	return false
}
