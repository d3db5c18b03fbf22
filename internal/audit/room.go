package audit

import (
	"fmt"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/postern-mcp/postern/internal/disk"
)

// measureEvery is how many bytes are written between two looks at the free space.
const measureEvery = 64 << 10

// Room fails while the disk is too full to take on another call. Append still works then, for the
// calls that are under way and for what the operator does about it.
func (l *Log) Room() error {
	if l.short.Load() && l.measure() {
		return fmt.Errorf("the disk of %s has under %s free%s", l.dir, humanize.IBytes(disk.Floor), mendFor(syscall.ENOSPC))
	}
	return nil
}

func (l *Log) measure() (short bool) {
	short = l.space(l.dir).Free < disk.Floor
	l.short.Store(short)
	return short
}
