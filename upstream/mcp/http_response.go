package mcp

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// httpResponse is the app's answer, whose body the caller closes.
type httpResponse struct {
	*http.Response
	limit   int
	secrets []string
}

// gzipBody reads gzip's header only once it is read itself, since a stream may begin with silence.
type gzipBody struct {
	io.ReadCloser
	plain *gzip.Reader
}

func (b *gzipBody) Read(p []byte) (n int, err error) {
	if b.plain == nil {
		if b.plain, err = gzip.NewReader(b.ReadCloser); err != nil {
			return 0, err
		}
	}
	return b.plain.Read(p)
}

func (r httpResponse) mediaType() string {
	value := r.Header.Get("Content-Type")
	if end := strings.IndexAny(value, ";,"); end >= 0 {
		value = value[:end]
	}
	return strings.ToLower(strings.TrimSpace(value))
}

func (r httpResponse) readBody() ([]byte, error) {
	return budget.ReadAnswer(r.Request.Context(), r.Body, r.ContentLength, r.limit)
}

func (r httpResponse) events() *wire.EventReader {
	return wire.NewEventReader(r.Request.Context(), r.Body, r.limit)
}

func (r httpResponse) parse(data []byte) (wire.Message, error) {
	for _, secret := range r.secrets {
		if secret != "" && bytes.Contains(data, []byte(secret)) {
			data = bytes.ReplaceAll(data, []byte(secret), []byte(wire.Placeholder))
		}
	}
	message, err := wire.ParseAnswer(data)
	if err != nil {
		return message, unreadable(err)
	}
	return message, nil
}

// statusError explains a status that is not a success. It never quotes the body.
func (r httpResponse) statusError() error {
	status, wait := r.StatusCode, r.retryAfter()
	err := fmt.Errorf("it answered HTTP %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized && strings.Contains(r.Header.Get("WWW-Authenticate"), "resource_metadata="):
		err = notSent(errors.New("it refused Postern (HTTP 401). Check the credentials in its configuration, or have each person sign in to it with `per_caller: {oauth: {}}`"))
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		err = notSent(fmt.Errorf("it refused Postern (HTTP %d). Check the credentials in its configuration", status))
	case status < http.StatusBadRequest:
		err = fmt.Errorf("it redirects elsewhere (HTTP %d). Set its url to the final address", status)
	case status == http.StatusTooManyRequests || status == http.StatusRequestEntityTooLarge:
		err = notSent(err)
	case wait == 0:
		err = fmt.Errorf("%w. Its own log should say why", err)
	}
	if wait > 0 {
		err = &upstream.BusyError{Err: err, Wait: wait}
	}
	return statusFailure{err}
}

// retryAfter reads https://www.rfc-editor.org/rfc/rfc9110#name-retry-after in whole seconds, or returns zero.
func (r httpResponse) retryAfter() time.Duration {
	value := r.Header.Get("Retry-After")
	seconds, _ := strconv.ParseFloat(value, 64)
	if date, err := http.ParseTime(value); err == nil {
		seconds = time.Until(date).Seconds()
	}
	if seconds > 0 {
		return time.Duration(math.Ceil(min(seconds, maxRetryAfter.Seconds()))) * time.Second
	}
	return 0
}
