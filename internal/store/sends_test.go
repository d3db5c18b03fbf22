package store

import (
	"errors"
	"testing"
	"time"
)

func TestSendsAreKeptUntilTheirTimeWithinALimit(t *testing.T) {
	t.Parallel()
	ctx, later := t.Context(), time.Now().Add(time.Hour)
	s, err := Open(ctx, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	remember := func(key, record string, until time.Time, wantErr error, want string) {
		t.Helper()
		if err := s.RememberSend(ctx, key, []byte(record), until); !errors.Is(err, wantErr) {
			t.Fatalf("remembering %s: %v, want %v", key, err, wantErr)
		}
		if got, err := s.RecallSend(ctx, key); err != nil || string(got) != want {
			t.Fatalf("recalled %q, %v under %s; want %q", got, err, key, want)
		}
	}
	remember("a", "first", later, nil, "first")
	remember("a", "second", later, nil, "second")
	remember("lapsed", "old", time.Now().Add(-time.Second), nil, "")
	remember("forgotten", "old", time.Time{}, nil, "")

	_, err = s.writer.ExecContext(ctx, `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO sends SELECT i, '', $2 FROM n`, maxSends-2, millis(later))
	if err != nil {
		t.Fatal(err)
	}
	remember("last", "fits", later, nil, "fits")
	remember("over", "does not", later, ErrFull, "")
	remember("a", "third", later, nil, "third")
}
