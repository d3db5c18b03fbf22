package server

import (
	"context"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/disk"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/status"
)

const (
	diskCheckEvery = 10 * time.Second
	diskWarnEvery  = 6 * time.Hour
)

// watchDisk keeps the data directory's reserve, and warns before the disk fills. It returns the line for `postern status`.
func (s *Server) watchDisk() status.Check {
	dirs := []string{s.cfg.DataDir, s.cfg.AuditDir()}
	var warned time.Time
	check := func() {
		disk.UseReserve(dirs[0]) // for what is done in the console
		if err := disk.KeepReserve(dirs[0]); err != nil {
			s.log.Debug("the disk reserve cannot be kept", "error", err)
		}
		if _, err := diskStatus(dirs); err != nil && time.Since(warned) >= diskWarnEvery {
			warned = time.Now()
			s.log.Warn("the disk is nearly full", "error", err)
			s.notifier.Announce(notify.Announcement{Event: "trouble", ID: "disk", Title: "Postern's disk is nearly full", Text: err.Error()})
		}
	}
	check()
	s.background(func(ctx context.Context) {
		for ticks := time.Tick(diskCheckEvery); ; check() {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	})
	return status.Check{Name: "disk", Run: func(context.Context) (string, error) { return diskStatus(dirs) }}
}

// diskStatus gives the space of the first folder, or an error for one that has little.
func diskStatus(dirs []string) (string, error) {
	for _, dir := range dirs {
		if space := disk.Of(dir); space.Low() {
			return "", fmt.Errorf("%s has %s, and calls are refused under %d MiB; free some space, or set audit.max_size and reload", dir, space, disk.Floor>>20)
		}
	}
	return disk.Of(dirs[0]).String(), nil
}
