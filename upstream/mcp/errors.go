package mcp

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

var (
	errClosed      = errors.New("Postern closed the connection to it") //nolint:staticcheck // a name
	errCutShort    = errors.New("it stopped before it had answered")
	errStreamEnded = errors.New("its event stream ended")
)

// rejection is the app's refusal to take a message at all, as when it has
// restarted in another era.
type rejection struct {
	status    int
	handshake bool         // the message was initialize
	response  wire.Message // the JSON-RPC error that came with it, if any
}

func isRejection(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed
}

func (r *rejection) ofHandshake() bool { return r != nil && r.handshake }

func (r *rejection) Error() string {
	if r.status == 0 {
		return fmt.Sprintf("it refused the handshake, or has just restarted: %.300s", errorText(r.response))
	}
	if text := errorText(r.response); text != "" {
		return fmt.Sprintf("it answered HTTP %d: %.300s", r.status, text)
	}
	return fmt.Sprintf("it answered HTTP %d. Check that its url is an MCP endpoint", r.status)
}

// statusFailure is an HTTP answer that is no success. Whatever it says, the app is up.
type statusFailure struct{ error }

func (f statusFailure) Unwrap() error { return f.error }

// unsent marks an error as [upstream.ErrNotSent] without changing its text.
type unsent struct{ error }

func notSent(err error) error         { return unsent{err} }
func (u unsent) Unwrap() error        { return u.error }
func (unsent) Is(target error) bool   { return target == upstream.ErrNotSent }
func unreadable(err error) error      { return fmt.Errorf("its answer cannot be read: %w", err) }
func errorText(m wire.Message) string { return wire.ObjectOf(m.Error).String("message") }

// afterStart is for a later step of a call that the app has begun. It strips
// the error of any claim that the app ran nothing, so that the call is not repeated.
func afterStart(err error) error {
	_, rejected := errors.AsType[*rejection](err)
	if rejected || errors.Is(err, upstream.ErrNotSent) || errors.Is(err, upstream.ErrSessionLost) {
		return errors.New("it broke off the call: " + err.Error())
	}
	return err
}
