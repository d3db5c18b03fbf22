package inbox_test

import (
	"fmt"
	"testing"
)

func TestASourceHasItsOwnLimitOfWaitingProposals(t *testing.T) {
	t.Parallel()
	s, app, hook := zalo(t, "")
	s.reload(zaloConfig(app, hook, "") + "policy: {settings: {max_pending_holds: 1, max_pending_source_holds: 2}}\n")
	for thread := range 3 {
		app.Say(fmt.Sprint(thread), "An", "hello")
	}
	s.threadShows("2", "hello")
	s.proposal("0", "hi", 1, "draft")
	s.proposal("1", "hi", 1, "draft")
	contains(t, s.propose("2", "hi", 1).Text(""), "The reply was not sent", "max-pending-holds")
	becomes(t, app.Sent)
}
