package audit

import (
	"os"
	"path/filepath"
	"testing"
)

func TestReadyFollowsTheDisk(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 1)
	appendNotes(t, l, 1)
	must(t, l.Ready())
	wantRecords(t, dir, 1)

	obstacle := filepath.Join(dir, rotatedName(1))
	must(t, os.WriteFile(obstacle, nil, 0o600))
	if l.Append("note", nil) == nil || l.Ready() == nil {
		t.Error("a log that cannot be written is ready")
	}
	must(t, os.Remove(obstacle))
	must(t, l.Ready())
	must(t, l.Ready())
	wantRecords(t, dir, 2)
}
