package status

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
)

func TestTheReportFollowsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		expect := func(running, ok bool, has string) {
			t.Helper()
			r, err := Ask(t.Context(), dir)
			if err != nil || r.Running != running || r.OK != ok || !strings.Contains(fmt.Sprint(r), has) {
				t.Errorf("expected %q, got %+v, %v", has, r, err)
			}
		}
		expect(false, false, "not running")

		desk, err := OpenDesk(dir)
		if err != nil {
			t.Fatal(err)
		}
		expect(true, false, "it is stuck")

		hang := make(chan struct{})
		defer close(hang)
		states := make(chan func() error, 1)
		ctx, stop := context.WithCancel(t.Context())
		go desk.Serve(ctx, func(ctx context.Context) Report {
			app := Check{"app", func(context.Context) (string, error) { return "3 tools", (<-states)() }}
			return Gather(ctx, nil, []UpstreamCheck{{Check: app}})
		})
		states <- func() error { return nil }
		expect(true, true, "3 tools")
		states <- func() error { return errors.New("it refused the password") }
		expect(true, false, "it refused the password")
		states <- func() error { <-hang; return errors.New("too late") }
		expect(true, false, "no answer in 10s")

		stop()
		synctest.Wait()
		expect(false, false, "not running")
	})
}
