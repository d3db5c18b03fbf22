package observe

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestAFullAuditDiskShows(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: newApp(t).Config()})
	session := s.Connect(harness.Client{})
	harness.Call(t, session, "echo", `{}`)

	var before unix.Rlimit
	if err := unix.Prlimit(s.Pid(), unix.RLIMIT_FSIZE, nil, &before); err != nil {
		t.Fatal(err)
	}
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(s.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: before.Max}, nil); err != nil {
			t.Fatal(err)
		}
	}
	limitFiles(1)
	harness.Call(t, session, "echo", `{}`)
	s.want("postern_audit_writable", 0)
	s.want(`postern_refusals_total{rule="audit-error",stage="call"}`, 1)
	limitFiles(before.Cur)
	s.want("postern_audit_writable", 1)
}
