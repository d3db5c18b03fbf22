package store

import (
	"io/fs"
	"os"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

func TestPeekingLeavesAnOlderStoreAsItIs(t *testing.T) {
	t.Parallel()
	dir, sample := t.TempDir(), valueOf(os.ReadFile(samplePath))
	_, err := Peek(dir, "")
	s := &subject{T: t}
	s.is(err, fs.ErrNotExist)

	s.ok(os.WriteFile(dir+"/"+FileName, sample, 0o600))
	s.Store = valueOf(Peek(dir, ""))
	s.equal(valueOf(s.Pins(t.Context(), "app")), []Pin{{"app", "echo", "old", "new"}})
	if s.SetOff(t.Context(), false) == nil {
		t.Error("it could write")
	}
	s.ok(s.Close())
	s.equal([]any{len(valueOf(os.ReadDir(dir))), string(valueOf(os.ReadFile(dir+"/"+FileName))) == string(sample)}, []any{1, true})
}

func peekingMakesNoTables(t *testing.T, cluster *pgtest.Cluster) {
	url := cluster.Database(t)
	s := &subject{T: t, Store: valueOf(Peek("", url))}
	defer s.Close()
	if _, err := s.Tokens(t.Context()); err == nil {
		t.Error("an empty database has tokens")
	}
	s.ok(openAt(t, url).AddToken(t.Context(), Token{Hash: "h", Name: "ci"}))
	s.equal(valueOf(s.Tokens(t.Context()))[0].Name, "ci")
}
