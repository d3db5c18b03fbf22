package proxy

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
)

// A body gets readGrace, and one more second for each slowestRate bytes that have come.
const (
	readGrace   = 10 * time.Second
	slowestRate = 16 << 10
)

// readBody returns a POST's body, or the status and error with which to refuse it.
func readBody(w http.ResponseWriter, r *http.Request, limit int64, account *budget.Account) ([]byte, int, *wire.Error) {
	paced := pace(w, r)
	if r.ContentLength < 0 {
		paced.account = account
	}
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
	case errors.Is(err, errNoMemory):
		return nil, http.StatusTooManyRequests, errNoMemory
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, http.StatusRequestTimeout, wire.Errorf(wire.CodeInvalidRequest, "The message came too slowly.")
	case err != nil:
		return nil, http.StatusBadRequest, wire.Errorf(wire.CodeParse, "The message was cut short.")
	}
	_ = paced.control.SetReadDeadline(time.Time{})
	return body, 0, nil
}

// discardBody lets a client finish sending. Most would otherwise report a broken connection in place of the answer.
func discardBody(w http.ResponseWriter, r *http.Request, limit int64) {
	if r.ContentLength <= limit && r.Header.Get("Expect") == "" {
		paced := pace(w, r)
		_, _ = io.CopyN(io.Discard, &paced, limit) // the request is refused either way
	}
}

// pace sets a deadline that stays on a refusal, since the server goes on to drain the body.
func pace(w http.ResponseWriter, r *http.Request) pacedBody {
	paced := pacedBody{body: r.Body, control: http.NewResponseController(w), began: time.Now()}
	_ = paced.control.SetReadDeadline(paced.began.Add(readGrace)) // not every ResponseWriter has deadlines
	return paced
}

type pacedBody struct {
	account *budget.Account // set if the body is charged as it comes
	body    io.Reader
	control *http.ResponseController
	began   time.Time
	read    int64
}

func (b *pacedBody) Read(buffer []byte) (int, error) {
	n, err := b.body.Read(buffer)
	before := b.read / slowestRate
	if b.read += int64(n); b.account != nil && !b.account.Admit(b.read) {
		return n, errNoMemory
	}
	if earned := b.read / slowestRate; earned > before && err == nil {
		_ = b.control.SetReadDeadline(b.began.Add(readGrace + time.Duration(earned)*time.Second))
	}
	return n, err
}
