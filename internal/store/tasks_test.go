package store

import (
	"fmt"
	"strings"
	"time"
)

func init() {
	suite["tasks lapse and are bounded"] = tasksLapseAndAreBounded
	suite["subscriptions come and go"] = subscriptionsComeAndGo
}

func tasksLapseAndAreBounded(s *subject) {
	ctx, later := s.Context(), time.Now().Add(time.Hour)
	s.ok(s.AddTask(ctx, "a:\x00", Task{Caller: "other", Upstream: "a", Sealed: "theirs"}, later))
	s.ok(s.AddTask(ctx, "lapsed", Task{Caller: "me", Upstream: "a"}, time.Now()))
	s.is(errorOf(s.Task(ctx, "lapsed")), ErrNotFound)
	for i, upstream := range []string{"a", "b", "a"} {
		s.ok(s.AddTask(ctx, fmt.Sprint(i), Task{Caller: "me", Upstream: upstream, Sealed: "x"}, later))
	}
	s.equal(valueOf(s.other.TasksOf(ctx, "me", "a", 1, 10)), []Task{{"me", "a", 3, "x"}})
	s.equal(len(valueOf(s.TasksOf(ctx, "me", "", 0, 10))), 3)

	// The oldest make room, and only the caller's own.
	s.ok(s.AddTask(ctx, "large", Task{Caller: "me", Upstream: "a", Sealed: strings.Repeat("x", maxTaskBytesPerCaller-1)}, later))
	s.is(errorOf(s.Task(ctx, "1")), ErrNotFound)
	s.equal(valueOf(s.Task(ctx, "2")).Sealed, "x")
	s.equal(valueOf(s.Task(ctx, "a:\x00")).Sealed, "theirs")
}

func subscriptionsComeAndGo(s *subject) {
	ctx := s.Context()
	for _, uri := range []string{"a", "a", "b"} {
		s.ok(s.SetSubscription(ctx, Subscription{"me", "one", "app", uri}, true))
	}
	s.ok(s.SetSubscription(ctx, Subscription{"me", "one", "app", "b"}, false))
	s.equal(valueOf(s.other.SubscribedURIs(ctx, "one", "app")), []string{"a"})
	s.equal(len(valueOf(s.SubscribedURIs(ctx, "two", "app"))), 0)
}
