package store

import "time"

func init() {
	suite["a connection changes only as it was read"] = connectionsChangeOnlyAsRead
	suite["connections end with their caller's credential"] = connectionsEndWithTheirCaller
}

func connectionsChangeOnlyAsRead(s *subject) {
	ctx := s.Context()
	for _, c := range []Connection{{Caller: "ann", Upstream: "git"}, {Caller: "ann", Upstream: "mail"}, {Caller: "bob", Upstream: "git"}} {
		c.Sealed = "first"
		s.ok(s.PutConnection(ctx, c))
	}
	read := valueOf(s.Connection(ctx, "ann", "git"))
	s.ok(s.other.ChangeConnection(ctx, read, "second", ""))
	s.is(s.ChangeConnection(ctx, read, "late", "refused"), ErrNotFound)
	s.equal([]string{valueOf(s.Connection(ctx, "ann", "git")).Sealed, valueOf(s.Connection(ctx, "bob", "git")).Sealed}, []string{"second", "first"})

	read = valueOf(s.Connection(ctx, "ann", "git"))
	s.equal(len(valueOf(s.EndConnections(ctx, "ann", "git", "test"))), 1)
	s.is(s.ChangeConnection(ctx, read, "back again", ""), ErrNotFound)
	s.equal(valueOf(s.ConnectionsOf(ctx, "ann"))[0].Upstream, "mail")
	s.equal(len(valueOf(s.EndConnections(ctx, "ann", "", "test"))), 1)
	s.equal(len(valueOf(s.Connections(ctx, time.Time{}))), 1)
}

func connectionsEndWithTheirCaller(s *subject) {
	ctx := s.Context()
	s.ok(s.SetPassword(ctx, Password{Hash: "old"}))
	s.ok(s.AddToken(ctx, Token{Hash: "1", Name: "revoked", Created: noon}))
	s.ok(s.AddToken(ctx, Token{Hash: "2", Name: "expired", Created: noon, Expires: noon.Add(time.Second)}))
	s.ok(s.AddToken(ctx, Token{Hash: "3", Name: "live", Created: noon}))
	s.ok(s.AddClient(ctx, Client{ID: "agent", Origin: OriginCreated, Created: noon}))
	for _, caller := range []string{PasswordCaller, "token:revoked", "token:expired", "token:live", "client:agent"} {
		s.ok(s.PutConnection(ctx, Connection{Caller: caller, Upstream: "git"}))
	}
	s.ok(s.SetPassword(ctx, Password{Hash: "old"}))
	s.is(s.AddToken(ctx, Token{Hash: "4", Name: "live", Created: noon}), ErrExists)
	s.equal(len(valueOf(s.Connections(ctx, time.Time{}))), 5)

	s.ok(s.SetPassword(ctx, Password{Hash: "new"}))
	s.ok(s.RevokeToken(ctx, "revoked", noon))
	s.ok(s.AddToken(ctx, Token{Hash: "5", Name: "expired", Created: noon.Add(time.Hour)}))
	valueOf(s.RevokeClient(ctx, "agent"))
	left := valueOf(s.Connections(ctx, time.Time{}))
	s.equal([]any{len(left), left[0].Caller}, []any{1, "token:live"})
}
