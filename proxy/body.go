package proxy

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

// A body gets readGrace, and one more second for each slowestRate bytes that have come.
const (
	readGrace   = 10 * time.Second
	slowestRate = 16 << 10
)

// readBody returns a POST's body, or the status and error with which to refuse it.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, int, *wire.Error) {
	paced := pacedBody{body: r.Body, control: http.NewResponseController(w), began: time.Now()}
	// On a refusal this deadline stays, since the server goes on to drain the body.
	_ = paced.control.SetReadDeadline(paced.began.Add(readGrace)) // not every ResponseWriter has deadlines
	if mediaType := r.Header.Get("Content-Type"); mediaType != jsonType {
		if mediaType, _, _ = mime.ParseMediaType(mediaType); mediaType != jsonType {
			return nil, http.StatusUnsupportedMediaType, wire.Errorf(wire.CodeInvalidRequest, "Send Content-Type: application/json.")
		}
	}
	var body []byte
	var err error
	if r.ContentLength <= limit {
		body, err = wire.ReadAll(io.LimitReader(&paced, limit+1), r.ContentLength)
	}
	switch {
	case max(r.ContentLength, int64(len(body))) > limit:
		return nil, http.StatusRequestEntityTooLarge, wire.Errorf(wire.CodeInvalidRequest, "The message is larger than %d bytes (limits.request_bytes).", limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, http.StatusRequestTimeout, wire.Errorf(wire.CodeInvalidRequest, "The message came too slowly.")
	case err != nil:
		return nil, http.StatusBadRequest, wire.Errorf(wire.CodeParse, "The message was cut short.")
	}
	_ = paced.control.SetReadDeadline(time.Time{})
	return body, 0, nil
}

type pacedBody struct {
	body    io.Reader
	control *http.ResponseController
	began   time.Time
	read    int64
}

func (b *pacedBody) Read(buffer []byte) (int, error) {
	n, err := b.body.Read(buffer)
	before := b.read / slowestRate
	b.read += int64(n)
	if earned := b.read / slowestRate; earned > before && err == nil {
		_ = b.control.SetReadDeadline(b.began.Add(readGrace + time.Duration(earned)*time.Second))
	}
	return n, err
}
