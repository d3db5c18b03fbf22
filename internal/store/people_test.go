package store

import (
	"sync/atomic"
	"time"
)

func peopleAreBlockedAndAskedAbout(s *subject) {
	ctx, later := s.Context(), noon.Add(time.Hour)
	const ann, annElsewhere, bob = "oidc:a#1", "oidc:b#9", "oidc:a#2"
	for id, email := range map[string]string{ann: "ann@example.com", annElsewhere: "ann@example.com", bob: "bob@example.com"} {
		s.ok(s.SeePerson(ctx, Person{ID: id, Email: email}, noon))
		s.ok(s.SetProviderToken(ctx, ProviderToken{id, "sealed", noon}))
		s.ok(s.AddGrant(ctx, Grant{ID: id, Stage: StageActive, Caller: id, Issuer: "a", Email: email, Created: noon, Expires: later}, Basis{}))
		s.ok(s.AddAdminSession(ctx, id, Admin{ID: id, Email: email}, noon, later))
		s.ok(s.PutConnection(ctx, Connection{Caller: id, Upstream: "git"}))
	}

	var taken atomic.Int64
	s.race(func(in *Store) error {
		due, err := in.TakeDueProviderTokens(ctx, noon, later, noon, 2)
		taken.Add(int64(len(due)))
		return err
	})
	s.equal(taken.Load(), int64(3))

	s.ok(s.SeePerson(ctx, Person{ID: annElsewhere}, noon))
	s.equal(valueOf(s.Person(ctx, annElsewhere)).Email, "ann@example.com")
	who, seen, err := s.Identify(ctx, ann, "")
	s.ok(err)
	s.equal([]any{who, seen}, []any{Identity{[]string{ann, annElsewhere}, "ann@example.com"}, true})
	s.equal(valueOf(s.Block(ctx, who, noon)), Ended{Grants: 2, Sessions: 2, UpstreamCredentials: 2})
	valueOf(s.Block(ctx, Identity{Email: "eve@example.com"}, noon))
	s.equal([]bool{valueOf(s.other.IsBlocked(ctx, ann, "")), valueOf(s.IsBlocked(ctx, "oidc:c#3", who.Email)), valueOf(s.IsBlocked(ctx, bob, ""))}, []bool{true, true, false})
	s.equal(valueOf(s.BlockedStrangers(ctx))[0].Email, "eve@example.com")
	s.is(s.RenewProviderToken(ctx, ProviderToken{Person: ann, Sealed: "sealed"}, ProviderToken{Sealed: "next"}, nil), ErrSpent)
	s.ok(s.Unblock(ctx, who))
	s.is(s.Unblock(ctx, who), ErrNotFound)

	s.ok(s.RenewProviderToken(ctx, ProviderToken{Person: bob, Sealed: "sealed"}, ProviderToken{Sealed: "next"}, &Description{Groups: []string{"alumni"}}))
	s.equal([][]string{valueOf(s.Grant(ctx, bob, noon)).Groups, valueOf(s.AdminSession(ctx, bob, noon)).Groups}, [][]string{{"alumni"}, {"alumni"}})
	s.is(s.EndDisowned(ctx, ProviderToken{Person: bob, Sealed: "sealed"}), ErrSpent)
	s.ok(s.EndDisowned(ctx, ProviderToken{Person: bob, Sealed: "next"}))
	s.is(errorOf(s.Grant(ctx, bob, noon)), ErrNotFound)
	s.is(errorOf(s.AdminSession(ctx, bob, noon)), ErrNotFound)
}
