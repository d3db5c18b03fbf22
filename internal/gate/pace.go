package gate

import (
	"net/http"
	"time"
)

const (
	slowestUpload = 64 << 10  // bytes a second
	writePiece    = 256 << 10 // what a client must take within Pace.Write
)

// Pace drops clients that send or read too slowly. Unlike a server's
// WriteTimeout, it sets no limit to how long an answer takes to come.
type Pace struct {
	// Read is the server's ReadTimeout. A large body gets more, by its length.
	Read time.Duration
	// Write is how long a client may leave a piece of an answer unread.
	Write time.Duration
	// MaxBody is the longest body that any route reads.
	MaxBody int64
}

// Handler holds the clients of next to the pace. The errors of deadlines are
// dropped: they mean that the connection has gone, which the next read or write reports.
func (p Pace) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paced := &pacedWriter{ResponseWriter: w, control: *http.NewResponseController(w), patience: p.Write}
		length := min(r.ContentLength, p.MaxBody)
		if length < 0 {
			length = p.MaxBody
		}
		if extra := time.Duration(length/slowestUpload) * time.Second; extra > 0 {
			_ = paced.control.SetReadDeadline(time.Now().Add(p.Read + extra))
		}
		next.ServeHTTP(paced, r)
		paced.arm() // for what is still buffered
	})
}

type pacedWriter struct {
	http.ResponseWriter
	control  http.ResponseController
	patience time.Duration
}

func (w *pacedWriter) arm() { _ = w.control.SetWriteDeadline(time.Now().Add(w.patience)) }

// disarm matters to HTTP/2, where a deadline ends a stream even if nothing is being written.
func (w *pacedWriter) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *pacedWriter) Write(data []byte) (written int, err error) {
	defer w.disarm()
	for {
		w.arm()
		n, err := w.ResponseWriter.Write(data[written:min(written+writePiece, len(data))])
		if written += n; err != nil || written == len(data) {
			return written, err
		}
	}
}

func (w *pacedWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *pacedWriter) Flush() { _ = w.FlushError() }

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
