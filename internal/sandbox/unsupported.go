//go:build !linux

package sandbox

import (
	"errors"
	"log/slog"

	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

var errUnsupported = cannotConfine(errors.New("only Linux has Landlock"))

func (*Sandbox) kernel() (kernel, error) { return kernel{}, errUnsupported }

func (*Sandbox) confine(*Launch, kernel, *grants.Set, order, *slog.Logger) error {
	return errUnsupported
}
