package mcp

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestACallerThatDoesNotReadHoldsUpAChildOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(32 << 20)
		x := newMultiplexer(func(context.Context, wire.Message) error { return nil }, nil)
		callers := []string{"stalled", "stalled", "stalled", "stalled", "other"}
		accounts, ended := make([]*budget.Account, len(callers)), make([]chan error, len(callers))
		var output string
		for i, caller := range callers {
			accounts[i], ended[i] = memory.Open(caller), make(chan error, 1)
			go func() {
				ended[i] <- x.send(budget.With(t.Context(), accounts[i]), wire.Message{ID: wire.Int(i), Method: wire.CallTool}, discard)
			}()
			size := map[string]int{"stalled": 5 << 20, "other": 1 << 20}[caller]
			output += `{"jsonrpc":"2.0","id":` + string(wire.Int(i)) + `,"result":{"a":"` + strings.Repeat("a", size) + "\"}}\n"
		}
		synctest.Wait()
		go func() {
			lines := budget.NewReader(t.Context(), strings.NewReader(output), 16<<20)
			for line, lease, err := lines.Line(); err == nil; line, lease, err = lines.Line() {
				message, _ := wire.ParseAnswer(line)
				x.route(message, lease)
			}
		}()
		if synctest.Wait(); len(ended[1]) > 0 || !x.paused.Load() || !accounts[0].Yield() {
			t.Fatal("the second answer does not wait for the first, or the first need not give way")
		}
		accounts[0].Close(false)
		for i, want := range []error{nil, nil, budget.ErrUnread, budget.ErrUnread, nil} {
			if err := <-ended[i]; !errors.Is(err, want) {
				t.Errorf("call %d ended with %v, want %v", i, err, want)
			}
		}
	})
}
