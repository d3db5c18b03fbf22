package nats

import (
	"context"
	"errors"

	natsgo "github.com/nats-io/nats.go"

	"github.com/postern-mcp/postern/internal/selector"
	"github.com/postern-mcp/postern/upstream"
)

// reachable is the server together with its bus.
type reachable struct {
	upstream.Upstream
	bus *bus
}

// Reach connects and hangs up, for the console.
func (r reachable) Reach(ctx context.Context) error {
	caller := selector.Caller{ID: "postern"}
	conn, err := r.bus.connect(ctx, caller)
	if err == nil {
		conn.Close()
	}
	// Where only certain callers have credentials, a refusal still shows that the server is up.
	if login := r.bus.loginOf(caller); errors.Is(err, natsgo.ErrAuthorization) && len(r.bus.Logins) > 1 && login.User+login.Token+login.CredsFile == "" {
		return nil
	}
	return err
}
