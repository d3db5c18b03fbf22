package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// samplePath is a database of format version 1, as fillSample made it then. It is never made again.
const samplePath = "testdata/version-1.db"

func openSample(t *testing.T) *Store {
	t.Helper()
	dir := t.TempDir()
	valueOf(0, os.WriteFile(filepath.Join(dir, FileName), valueOf(os.ReadFile(samplePath)), 0o600))
	return openIn(t, dir)
}

func TestTheSavedSampleOpens(t *testing.T) {
	t.Parallel()
	s := &subject{T: t, Store: openSample(t)}
	checkSample(s)
	s.ok(s.AddToken(t.Context(), Token{Hash: "later", Name: "later"}))
}

func TestFillSampleLeavesNoTableEmpty(t *testing.T) {
	t.Parallel()
	s := &subject{T: t, Store: openIn(t, t.TempDir())}
	fillSample(s)
	for _, table := range valueOf(tables(t.Context(), s.Store)) {
		if checkRoom(t.Context(), s.db, table, 1) == nil {
			t.Errorf("%s has no row, so no test shows that a move or a backup keeps it", table)
		}
	}
}

var farOff = time.UnixMilli(1 << 45)

// fillSample stores a row of every kind.
func fillSample(s *subject) {
	ctx := s.Context()
	s.ok(errors.Join(
		s.SetOff(ctx, true),
		s.SetPassword(ctx, Password{Hash: "hash", Configured: true}),
		s.AddToken(ctx, Token{Hash: "t", Name: "ci", Created: noon, Rights: Rights{Scopes: []string{"mcp:read"}, Attributes: []byte(`{"n":9007199254740993}`)}}),
		s.AddClient(ctx, Client{ID: "c", Origin: OriginCreated, Name: "Agent", Created: noon, ClientMetadata: ClientMetadata{RedirectURIs: []string{"app:cb"}}}),
		s.AddFirstSigningKey(ctx, SigningKey{ID: "k", Private: "private", Created: noon}),
		s.SpendAssertion(ctx, "a", farOff),
		errorOf(s.AddMarks(ctx, "ann", []Mark{{"read\x00mail", farOff}}, MarkSource{At: noon}, 1)),
		s.AddAdminSession(ctx, "s", Admin{ID: "admin"}, noon, farOff),
		s.SeePerson(ctx, Person{ID: "oidc:i#ann", Email: "ann@example.com", Groups: []string{"staff"}}, noon),
		errorOf(s.writer.ExecContext(ctx, `INSERT INTO blocks (who, created_at) VALUES ('email:bob@example.com', 1)`)),
		s.AddTask(ctx, "app:1", Task{Caller: "ann", Upstream: "app", Sealed: "sealed"}, farOff),
		s.SetSubscription(ctx, Subscription{"ann", "session", "app", `"x://1"`}, true),
		s.PutConnection(ctx, Connection{Caller: "ann", Upstream: "app", ID: "c", Sealed: "sealed", Created: noon}),
		s.PutUpstreamClient(ctx, "app", "sealed"),
		s.RememberSend(ctx, "send", []byte(`{"accepted":true}`), farOff),
		s.ChangePins(ctx, "app", func([]Pin) ([]PinChange, error) { return []PinChange{{Pin: Pin{"app", "echo", "old", "new"}}}, nil }),
		errorOf(s.AddHold(ctx, HoldRow{ID: "h", State: "pending", Key: "k", Caller: "ann", Created: noon, Due: farOff, Details: "{}", SealedCall: "sealed"}, 1, NoteFields{})),
		s.Certificates().Store(ctx, "acme/account", []byte("\x00key")),
		s.ExtendAudit(ctx, AuditChain{ID: "chain", LastSeq: 1, Head: "head"}, "", []AuditRecord{{Seq: 1, Written: 1, Line: "line"}}, 0),
	))
	valueOf(s.writer.ExecContext(ctx, `INSERT INTO settings (name, value) VALUES ('key:seal', '0102')`))
	s.ok(s.RedeemGrant(ctx, s.grant("g", "c", StageCode), "refresh"))
	s.count(Counter{ID: "n", Rule: "cap", Subject: "ann", Max: "500", Charges: "0:499"})
	s.receive("Xin chào")
	valueOf(s.AddReply(ctx, Reply{ID: "r", Source: "chats", Thread: "t", Created: noon, State: ReplyWaiting, Content: ReplyContent{By: "admin", Text: "Hello"}}, func(Reply) bool { return true }))
}

// checkSample reads each of those rows as Postern would.
func checkSample(s *subject) {
	ctx := s.Context()
	access := valueOf(s.Access(ctx))
	s.equal([]any{access.Off, access.Password.Hash, valueOf(s.Key(ctx, "seal"))}, []any{true, "hash", []byte{1, 2}})
	s.equal(valueOf(s.Token(ctx, "t")).Rights, Rights{Scopes: []string{"mcp:read"}, Attributes: []byte(`{"n":9007199254740993}`)})
	s.equal(valueOf(s.Client(ctx, "c", noon)).RedirectURIs, []string{"app:cb"})
	s.equal(valueOf(s.SigningKeys(ctx, noon)), []SigningKey{{ID: "k", Private: "private", Created: noon}})
	s.is(s.SpendAssertion(ctx, "a", farOff), ErrSpent)
	s.ok(s.RefreshGrant(ctx, valueOf(s.Grant(ctx, "g", noon)), "refresh", "next", 0))
	s.equal(valueOf(s.Marks(ctx, "ann", noon)), []Mark{{"read\x00mail", farOff}})
	s.equal(valueOf(s.FindCounters(ctx, "cap", noon, 9))[0].Charges, "0:499")
	s.equal(valueOf(s.AdminSession(ctx, "s", noon)).ID, "admin")
	s.equal(string(valueOf(s.RecallSend(ctx, "send"))), `{"accepted":true}`)
	s.equal(valueOf(s.Pins(ctx, "app")), []Pin{{"app", "echo", "old", "new"}})
	s.equal(valueOf(s.Hold(ctx, valueOf(s.HoldByKey(ctx, "k")).ID)).SealedCall, "sealed")
	s.equal(string(valueOf(s.Certificates().Load(ctx, "acme/account"))), "\x00key")
	s.equal([]any{valueOf(s.Sources(ctx))[0].Undelivered, len(valueOf(s.SeenKeys(ctx, "chats", []string{"k"})))}, []any{1, 1})
	s.equal([]string{valueOf(s.Threads(ctx, []string{"chats"}, AllThreads, 0, 9))[0].Last.Text, valueOf(s.Reply(ctx, "r")).Content.Text}, []string{"Xin chào", "Hello"})
	var told []string
	s.ok(s.ReadAudit(ctx, func(chain AuditChain, lines func(func([]byte) error) error) error {
		return lines(func(line []byte) error { told = append(told, chain.Head, string(line)); return nil })
	}))
	s.ok(s.DeliverNotes(ctx, func(event string, _ any) error { told = append(told, event); return nil }))
	s.equal(told[:4], []string{"head", "line", "off", "token_created"})
}
