package mcp

import (
	"errors"
	"strconv"
	"testing"

	"github.com/postern-mcp/postern/upstream"
)

func TestOneCallerCannotTakeEverySession(t *testing.T) {
	p := newPool()
	acquire := func(caller string, n int) (*session, error) {
		key := sessionKey{caller: caller, client: strconv.Itoa(n)}
		return p.acquire(key, nil, func() *session { return &session{key: key} })
	}
	var last *session
	for n := range maxSessions / 2 {
		var err error
		if last, err = acquire("greedy", n); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := acquire("greedy", -1); !errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("one over its share: %v", err)
	}
	if _, err := acquire("other", 0); err != nil {
		t.Errorf("another caller: %v", err)
	}
	p.drop(last)
	if _, err := acquire("greedy", -1); err != nil {
		t.Errorf("once it has room again: %v", err)
	}
}
