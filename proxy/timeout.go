package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/upstream"
)

const defaultCallTimeout = 30 * time.Minute

// errCallTimeout tells the upstream to cancel the call at the app.
var errCallTimeout = fmt.Errorf("%w by Postern", upstream.ErrCancelled)

// sendInTime gives up on an app that never ends its answer.
func (c *call) sendInTime() error {
	if c.listens() {
		return c.route.Upstream.Send(c.ctx, &c.client, c.message, c)
	}
	timeout := cmp.Or(c.route.CallTimeout, defaultCallTimeout)
	ctx, cancel := context.WithTimeoutCause(c.ctx, timeout, errCallTimeout)
	defer cancel()
	err := c.route.Upstream.Send(ctx, &c.client, c.message, c)
	if err != nil && errors.Is(context.Cause(ctx), errCallTimeout) && !errors.Is(err, upstream.ErrNotSent) {
		return fmt.Errorf("it had not answered after %s, so the call was cancelled. If it needs longer, raise its call_timeout", timeout)
	}
	return err
}
