package store

import (
	"errors"
	"time"
)

func sendsAreKeptWithinALimit(s *subject) {
	ctx, later := s.Context(), time.Now().Add(time.Hour)
	remember := func(key, record string, until time.Time, wantErr error, want string) {
		s.Helper()
		if err := s.RememberSend(ctx, key, []byte(record), until); !errors.Is(err, wantErr) {
			s.Fatalf("remembering %s: %v, want %v", key, err, wantErr)
		}
		if got, err := s.RecallSend(ctx, key); err != nil || string(got) != want {
			s.Fatalf("recalled %q, %v under %s; want %q", got, err, key, want)
		}
	}
	remember("a", "first", later, nil, "first")
	remember("a", "second", later, nil, "second")
	remember("lapsed", "old", time.Now().Add(-time.Second), nil, "")
	remember("forgotten", "old", time.Time{}, nil, "")

	_, err := s.writer.ExecContext(patiently(ctx), `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO sends SELECT i, '', $2 FROM n`, maxSends-2, millis(later))
	if err != nil {
		s.Fatal(err)
	}
	remember("last", "fits", later, nil, "fits")
	remember("over", "does not", later, ErrFull, "")
	remember("a", "third", later, nil, "third")
}
