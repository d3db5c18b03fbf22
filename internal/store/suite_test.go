package store

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// engine makes an empty database, and returns a way to open it. Each opening
// stands for another process. Another engine joins by calling runSuite.
type engine func(*testing.T) (open func() *Store)

// suite is what every engine has to do.
var suite = map[string]func(*subject){
	"keys are made once":                       keysAreMadeOnce,
	"access follows the records":               accessFollowsTheRecords,
	"tokens keep their rights and their names": tokensKeepRightsAndNames,
	"counters lose no update":                  countersLoseNoUpdate,
	"marks lapse and are bounded":              marksLapseAndAreBounded,
	"notes are delivered once, in order":       notesAreDeliveredOnce,
	"unused registrations make way":            unusedRegistrationsMakeWay,
	"clients are listed and revoked":           clientsAreListedAndRevoked,
	"a grant takes each step once":             aGrantTakesEachStepOnce,
	"a grant needs its basis":                  aGrantNeedsItsBasis,
	"refresh tokens rotate":                    refreshTokensRotate,
	"every revocation shows in access":         everyRevocationShows,
	"signing keys overlap":                     signingKeysOverlap,
	"the inbox is bounded":                     theInboxIsBounded,
	"undelivered messages outlast keep":        undeliveredMessagesOutlastKeep,
	"a reply is added and ends once":           aReplyIsAddedAndEndsOnce,
	"an assertion is spent once":               anAssertionIsSpentOnce,
	"sends are kept within a limit":            sendsAreKeptWithinALimit,
	"writes do not overlap":                    writesDoNotOverlap,
	"one process gets each note":               oneProcessGetsEachNote,
	"names hold any bytes":                     namesHoldAnyBytes,
	"a lock has one holder, and lapses":        aLockHasOneHolder,
	"certificates are kept as files are":       certificatesAreKeptAsFiles,
	"audit copies grow at their heads":         auditCopiesGrowAtTheirHeads,
	"a backup has every row":                   aBackupHasEveryRow,
	"pins change as a whole":                   pinsChangeAsAWhole,
	"people are blocked and asked about":       peopleAreBlockedAndAskedAbout,
	"console sessions lapse":                   consoleSessionsLapse,
	"counters are found and reset":             countersAreFoundAndReset,
	"holds are joined and changed once":        holdsAreJoinedAndChangedOnce,
	"a refused hold waits for no writer":       aRefusedHoldWaitsForNoWriter,
	"a source has one holder":                  aSourceHasOneHolder,
	"messages and replies move once":           messagesAndRepliesMoveOnce,
}

func runSuite(t *testing.T, newDatabase engine) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := newDatabase(t)
			test(&subject{T: t, Store: open(), other: open()})
		})
	}
}

// subject is one database, as two processes have it open.
type subject struct {
	*testing.T
	*Store
	other *Store
}

var noon = time.UnixMilli(1_800_000_000_123)

func (s *subject) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got %v; want %v", err, want)
	}
}

func (s *subject) ok(err error) {
	s.Helper()
	s.is(err, nil)
}

func (s *subject) equal(got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func valueOf[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

// race runs do twenty times at once, from both processes, and counts the successes.
func (s *subject) race(do func(*Store) error) int {
	var all sync.WaitGroup
	var won atomic.Int32
	for i := range 20 {
		all.Go(func() {
			if err := do([]*Store{s.Store, s.other}[i%2]); err == nil {
				won.Add(1)
			} else if !errors.Is(err, ErrSpent) && !errors.Is(err, ErrExists) {
				s.Error(err)
			}
		})
	}
	all.Wait()
	return int(won.Load())
}

func keysAreMadeOnce(s *subject) {
	var keys sync.Map
	s.race(func(in *Store) error {
		key, err := in.Key(s.Context(), "a")
		keys.Store(string(key), true)
		return err
	})
	a := valueOf(s.Key(s.Context(), "a"))
	for key := range keys.Range {
		s.equal(key, string(a))
	}
	s.equal(len(a) == 32 && !bytes.Equal(a, valueOf(s.Key(s.Context(), "b"))), true)
}

func accessFollowsTheRecords(s *subject) {
	ctx := s.Context()
	access := func() Access {
		a := valueOf(s.other.Access(ctx))
		a.Revocations = ""
		return a
	}
	s.ok(s.AddClient(ctx, Client{ID: "stranger", Origin: OriginRegistered}))
	s.equal(access(), Access{})
	s.ok(errors.Join(s.SetOff(ctx, true), s.SetPassword(ctx, Password{"h", true}),
		s.AddToken(ctx, Token{Hash: "h", Name: "t"}), s.AddClient(ctx, Client{ID: "c", Origin: OriginCreated})))
	s.equal(access(), Access{Off: true, Password: Password{"h", true}, HasTokens: true, HasClients: true})
	s.ok(errors.Join(s.SetOff(ctx, false), s.SetPassword(ctx, Password{}), s.RevokeToken(ctx, "t", noon), errorOf(s.RevokeClient(ctx, "c"))))
	s.equal(access(), Access{})
}

func tokensKeepRightsAndNames(s *subject) {
	ctx := s.Context()
	token := Token{Hash: "1", Name: "ci", Created: noon, Expires: noon.Add(time.Hour),
		Rights: Rights{Scopes: []string{"mcp:read"}, Groups: []string{"it's é"}, Attributes: []byte(`{"n":9007199254740993}`)}}
	s.equal(s.race(func(in *Store) error { return in.AddToken(ctx, token) }), 1)
	s.is(s.AddToken(ctx, Token{Hash: "2", Name: "ci", Created: noon}), ErrExists)
	token.Used = noon.Add(time.Minute)
	s.ok(s.TouchToken(ctx, "1", token.Used))
	s.equal(valueOf(s.other.Tokens(ctx)), []Token{token})

	s.ok(s.AddToken(ctx, Token{Hash: "2", Name: "ci", Created: token.Expires}))
	s.ok(s.RevokeToken(ctx, "ci", token.Expires))
	s.is(s.RevokeToken(ctx, "ci", token.Expires), ErrNotFound)
	s.equal(len(valueOf(s.Tokens(ctx))), 0)
	s.ok(s.SweepSignIn(ctx, noon.Add(deadTokensStay)))
	s.equal(valueOf(s.Token(ctx, "2")).Revoked, token.Expires)
	s.ok(s.SweepSignIn(ctx, token.Expires.Add(deadTokensStay)))
	s.is(errorOf(s.Token(ctx, "2")), ErrNotFound)
}

func countersLoseNoUpdate(s *subject) {
	add := func(in *Store, save bool, fail error) (string, error) {
		counters := []Counter{{ID: "a", Expires: noon}, {ID: "b"}}
		err := in.UpdateCounters(s.Context(), counters, func() (bool, error) {
			counters[0].Charges += "x"
			counters[1].Charges += "y"
			return save, fail
		})
		return fmt.Sprint(len(counters[0].Charges), len(counters[1].Charges)), err
	}
	s.equal(s.race(func(in *Store) error { return errorOf(add(in, true, nil)) }), 20)
	s.is(errorOf(add(s.Store, true, ErrFull)), ErrFull)
	s.equal(valueOf(add(s.Store, false, nil)), "21 21")
	s.equal(valueOf(s.SweepLedger(s.Context(), noon)), 1)
	s.equal(valueOf(add(s.Store, false, nil)), "1 21")
}

func marksLapseAndAreBounded(s *subject) {
	ctx, long, short := s.Context(), Mark{"long", noon.Add(time.Hour)}, Mark{"short", noon.Add(time.Second)}
	s.ok(errorOf(s.AddMarks(ctx, "ann", []Mark{short, long, {"long", short.Expires}}, MarkSource{At: noon, Tool: "read"}, 2)))
	s.is(errorOf(s.AddMarks(ctx, "ann", []Mark{{"third", long.Expires}}, MarkSource{At: noon}, 2)), ErrFull)
	s.equal(valueOf(s.other.Marks(ctx, "ann", noon)), []Mark{long, short})
	s.equal(valueOf(s.Marks(ctx, "ann", short.Expires)), []Mark{long})
	s.equal(len(valueOf(s.Marks(ctx, "bob", noon))), 0)

	// A mark that has lapsed starts its history again.
	s.ok(errorOf(s.AddMarks(ctx, "cy", []Mark{short, {"long:a", long.Expires}}, MarkSource{At: noon}, 2)))
	since := valueOf(s.AddMarks(ctx, "cy", []Mark{{"short", long.Expires}, {"long:a", long.Expires}}, MarkSource{At: short.Expires}, 2))
	s.equal(since[0].Equal(short.Expires) && since[1].Equal(noon), true)
	s.equal(valueOf(s.other.MarkHistories(ctx, "ann", noon, 1))[0].Latest[0].Tool, "read")
	s.equal(len(valueOf(s.MarkHistories(ctx, "", noon, 9))), 4)
	s.equal(valueOf(s.ClearMarks(ctx, "cy", []string{"long"}, noon)), []string{"long:a"})
	s.equal(valueOf(s.ClearMarks(ctx, "cy", nil, noon)), []string{"short"})
	s.equal(len(valueOf(s.MarkHistories(ctx, "", noon, 9))), 2)
}

func notesAreDeliveredOnce(s *subject) {
	ctx := s.Context()
	s.ok(errors.Join(s.SetOff(ctx, true), s.AddToken(ctx, Token{Hash: "h", Name: "t"}), s.SetOff(ctx, false)))
	var events []string
	deliver := func(room int) error {
		return s.other.DeliverNotes(ctx, func(event string, _ any) error {
			if len(events) == room {
				return ErrFull
			}
			events = append(events, event)
			return nil
		})
	}
	s.is(deliver(1), ErrFull)
	s.ok(errors.Join(deliver(9), deliver(9)))
	s.equal(events, []string{"off", "token_created", "on"})
}

func (s *subject) grant(id, client, stage string) Grant {
	s.Helper()
	g := Grant{ID: id, Stage: stage, ClientID: client, ClientName: "App", Caller: "oidc:x#1", Issuer: "x", Subject: "1", Email: "a@example.com",
		Rights: Rights{Scopes: []string{"mcp:read"}}, Resource: "/mcp", RedirectURI: "app:cb", Challenge: "c", Created: noon, Used: noon, Expires: noon.Add(time.Hour)}
	s.ok(s.AddGrant(s.Context(), g, Basis{StoredClient: errorOf(s.Client(s.Context(), client, noon)) == nil}))
	return g
}

func (s *subject) clients(now time.Time) (found []string) {
	for _, c := range valueOf(s.other.Clients(s.Context(), now)) {
		found = append(found, fmt.Sprint(c.Origin, " ", c.ID, " ", c.Grants))
	}
	return found
}

func unusedRegistrationsMakeWay(s *subject) {
	s.unusedClients = 2
	for i := range 5 {
		at := noon.Add(time.Duration(i) * time.Second)
		s.ok(s.AddClient(s.Context(), Client{ID: strconv.Itoa(i), Origin: OriginRegistered, Created: at, Expires: at.Add(time.Minute)}))
		if i == 0 {
			s.grant("g", "0", StageActive)
		}
	}
	s.equal(s.clients(noon), []string{"registered 0 1", "registered 3 0", "registered 4 0"})
	s.ok(s.SweepSignIn(s.Context(), noon.Add(time.Hour)))
	s.equal(s.clients(noon), []string{"registered 0 0"})
}

func clientsAreListedAndRevoked(s *subject) {
	ctx := s.Context()
	client := Client{ID: "c", Origin: OriginCreated, Name: "c", SecretHash: "h", Created: noon, Rights: Rights{Groups: []string{"g"}},
		ClientMetadata: ClientMetadata{RedirectURIs: []string{"app:cb"}, AuthMethod: "none", JWKS: []byte(`{"keys":[]}`)}}
	s.equal(s.race(func(in *Store) error { return in.AddClient(ctx, client) }), 1)
	s.equal(valueOf(s.other.Client(ctx, "c", noon)), client)
	first, second := s.grant("1", "c", StageActive), s.grant("2", "https://app.example/c", StageActive)
	s.grant("3", "c", StageConsent)
	s.equal(s.clients(noon), []string{"created c 1", "document https://app.example/c 1"})

	second.Used = noon.Add(time.Minute)
	s.ok(s.TouchGrant(ctx, second, second.Used))
	s.equal(valueOf(s.Grants(ctx, noon, 9)), []Grant{second, first})
	s.equal(valueOf(s.Grants(ctx, noon, 1)), []Grant{second})

	s.equal(valueOf(s.RevokeClient(ctx, "c")), int64(2))
	s.equal(valueOf(s.RevokeClient(ctx, second.ClientID)), int64(1))
	s.is(errorOf(s.RevokeClient(ctx, "c")), ErrNotFound)
	s.equal(len(s.clients(noon)), 0)
}

func aGrantTakesEachStepOnce(s *subject) {
	ctx := s.Context()
	s.grant("g", "c", StageConsent)
	g := s.grant("g", "c", StageConsent)
	s.is(errorOf(s.GrantByCode(ctx, "", noon)), ErrNotFound)
	s.is(s.RedeemGrant(ctx, g, ""), ErrSpent)
	g.CodeHash = "code"
	replaced := g
	replaced.Caller = "oidc:https://id.example#earlier"
	s.is(s.AllowGrant(ctx, replaced), ErrSpent)
	s.equal(s.race(func(in *Store) error { return in.AllowGrant(ctx, g) }), 1)
	s.is(s.DenyGrant(ctx, "g"), ErrSpent)
	s.is(s.AddGrant(ctx, g, Basis{}), ErrSpent)
	s.equal(valueOf(s.HasGrants(ctx, "c")), false)
	s.equal(s.race(func(in *Store) error { return in.RedeemGrant(ctx, g, "r") }), 1)
	g.Stage = StageActive
	s.equal(valueOf(s.other.GrantByCode(ctx, "code", noon)), g)
	s.equal(valueOf(s.HasGrants(ctx, "c")), true)
	s.is(errorOf(s.Grant(ctx, "g", g.Expires)), ErrNotFound)
	s.ok(s.EndGrant(ctx, "g", "revoked", ""))
	s.is(s.EndGrant(ctx, "g", "revoked", ""), ErrNotFound)
	s.is(s.RefreshGrant(ctx, g, "r", "next", time.Minute), ErrSpent)
}

func aGrantNeedsItsBasis(s *subject) {
	ctx, g := s.Context(), Grant{ID: "g", Stage: StageActive, Caller: PasswordCaller, ClientID: "c", Expires: noon.Add(time.Hour)}
	s.ok(s.SetPassword(ctx, Password{Hash: "new"}))
	s.is(s.AddGrant(ctx, g, Basis{PasswordHash: "old"}), ErrNotFound)
	s.is(s.AddGrant(ctx, g, Basis{PasswordHash: "new", StoredClient: true}), ErrNotFound)
	s.ok(s.AddGrant(ctx, g, Basis{PasswordHash: "new"}))
	person := s.grant("p", "c", StageActive)
	s.ok(s.SetPassword(ctx, Password{Hash: "new", Configured: true}))
	s.equal(len(valueOf(s.Grants(ctx, noon, 9))), 2)
	s.ok(s.SetPassword(ctx, Password{Hash: "newer"}))
	s.equal(valueOf(s.Grants(ctx, noon, 9)), []Grant{person})
}

func refreshTokensRotate(s *subject) {
	ctx, g := s.Context(), s.grant("g", "c", StageCode)
	s.ok(s.RedeemGrant(ctx, g, "first"))
	var serial atomic.Int32
	trade := func(old string, grace time.Duration) func(*Store) error {
		return func(in *Store) error { return in.RefreshGrant(ctx, g, old, fmt.Sprint("r", serial.Add(1)), grace) }
	}
	s.equal(s.race(trade("first", time.Minute)), 20)
	g.Used = noon.Add(time.Minute)
	s.equal(s.race(trade("first", time.Minute)), 0)
	s.equal(s.race(trade("r7", 0)), 1)
	s.is(s.RefreshGrant(ctx, s.grant("other", "c", StageActive), "r8", "x", 0), ErrSpent)

	for range 2 * maxRefreshTokens {
		g.Used = g.Used.Add(time.Millisecond)
		s.ok(s.RefreshGrant(ctx, g, "r9", fmt.Sprint("r", serial.Add(1)), time.Hour))
	}
	s.equal(valueOf(queryRow(ctx, s.db, oneColumn[int], `SELECT count(*) FROM refresh_tokens WHERE used_at = 0`)), maxRefreshTokens)
	for range 2 * maxRefreshTokens {
		g.Used = g.Used.Add(time.Millisecond)
		s.ok(trade(fmt.Sprint("r", serial.Load()), time.Hour)(s.Store))
	}
	s.equal(valueOf(queryRow(ctx, s.db, oneColumn[int], `SELECT count(*) FROM refresh_tokens`)), 2*maxRefreshTokens)
}

func everyRevocationShows(s *subject) {
	ctx := s.Context()
	s.ok(errors.Join(s.AddToken(ctx, Token{Hash: "h", Name: "t"}), s.AddClient(ctx, Client{ID: "c"})))
	s.grant("g", "c", StageActive)
	seen := []string{valueOf(s.other.Access(ctx)).Revocations}
	for i, revoke := range []func() error{
		func() error { return s.RevokeToken(ctx, "t", noon) },
		func() error { return s.EndGrant(ctx, "g", "", "") },
		func() error { return errorOf(s.RevokeClient(ctx, "c")) },
		func() error { return s.SetPassword(ctx, Password{Hash: "h"}) },
		func() error { return s.RotateSigningKey(ctx, SigningKey{ID: "k", Created: noon}, 0) },
	} {
		s.ok(revoke())
		mark := valueOf(s.other.Access(ctx)).Revocations
		if slices.Contains(seen, mark) {
			s.Errorf("revocation %d does not show", i)
		}
		seen = append(seen, mark)
	}
}

func signingKeysOverlap(s *subject) {
	ctx := s.Context()
	var serial atomic.Int32
	s.race(func(in *Store) error {
		return in.AddFirstSigningKey(ctx, SigningKey{ID: fmt.Sprint(serial.Add(1)), Private: "p", Created: noon})
	})
	keys := valueOf(s.SigningKeys(ctx, noon))
	s.equal(len(keys), 1)
	next := SigningKey{ID: "next", Private: "q", Created: noon}
	s.ok(s.RotateSigningKey(ctx, next, time.Hour))
	keys[0].Expires = noon.Add(time.Hour)
	s.equal(valueOf(s.other.SigningKeys(ctx, noon)), []SigningKey{next, keys[0]})
	s.equal(valueOf(s.SigningKeys(ctx, keys[0].Expires)), []SigningKey{next})
	next.ID = "last"
	s.ok(s.RotateSigningKey(ctx, next, 0))
	s.equal(valueOf(s.SigningKeys(ctx, noon)), []SigningKey{next})
}

func anAssertionIsSpentOnce(s *subject) {
	spend := func(in *Store) error { return in.SpendAssertion(s.Context(), "a", noon) }
	s.equal(s.race(spend), 1)
	s.ok(s.SweepSignIn(s.Context(), noon.Add(-time.Second)))
	s.is(spend(s.Store), ErrSpent)
	s.ok(s.SweepSignIn(s.Context(), noon))
	s.ok(spend(s.Store))
}
