package wire

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
)

// Event is one server-sent event.
type Event struct {
	Name  string
	Data  []byte
	Lease budget.Lease // of Data, for the caller to end
}

// IsMessage reports whether an event carries a JSON-RPC message.
func (e Event) IsMessage() bool {
	return (e.Name == "" || e.Name == "message") && len(bytes.TrimSpace(e.Data)) > 0
}

// EventReader reads a text/event-stream:
// https://html.spec.whatwg.org/multipage/server-sent-events.html#event-stream-interpretation
type EventReader struct {
	// LastID and Retry are what the server last said about resuming.
	LastID string
	Retry  time.Duration

	*budget.Reader
	limit   int
	afterCR bool
	started bool
}

// eventFraming is the room for the names of an event's fields, and its other lines.
const eventFraming = 1 << 10

// NewEventReader reads events whose data has at most limit bytes, and charges the account of ctx for them. The caller closes it.
func NewEventReader(ctx context.Context, stream io.Reader, limit int) *EventReader {
	return &EventReader{Reader: budget.NewReader(ctx, stream, limit+limit/16+eventFraming), limit: limit}
}

// line finds the line that starts at a position in the buffer. It ends at CR, LF or both, without waiting to see whether LF follows.
func (r *EventReader) line(start int) (_, end int, err error) {
	for end = start; ; {
		buffered := r.Buffered()
		if r.afterCR && start < len(buffered) {
			if r.afterCR = false; buffered[start] == '\n' {
				start, end = start+1, end+1
			}
		}
		if end += lineLength(buffered[end:]); end < len(buffered) {
			r.afterCR = buffered[end] == '\r'
			return start, end, nil
		}
		if err := r.Fill(); err != nil {
			return 0, 0, err
		}
	}
}

// lineLength looks at a piece at a time, so that it is linear whichever line end a stream uses.
func lineLength(text []byte) (length int) {
	for piece := range slices.Chunk(text, 2<<10) {
		whole := len(piece)
		piece, _, _ = bytes.Cut(piece, []byte("\n"))
		piece, _, _ = bytes.Cut(piece, []byte("\r"))
		if length += len(piece); len(piece) < whole {
			break
		}
	}
	return length
}

// Next returns the next event that has data, or io.EOF. An unfinished event is dropped.
func (r *EventReader) Next() (Event, error) {
	var event Event
	id := r.LastID
	dataStart, dataEnd := -1, -1 // the data lines are joined where the first of them lies
	for next := 0; ; {
		start, end, err := r.line(next)
		if err != nil {
			return Event{}, err
		}
		buffered := r.Buffered()
		line := buffered[start:end]
		if next = end + 1; !r.started {
			line, r.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if dataStart < 0 {
				dataStart, dataEnd = end-len(value), end
			} else {
				buffered[dataEnd] = '\n'
				dataEnd += 1 + copy(buffered[dataEnd+1:], value)
			}
			if dataEnd-dataStart > r.limit {
				return Event{}, budget.ErrTooLarge
			}
		case "event":
			event.Name = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
		if len(line) == 0 {
			if r.LastID = id; dataStart >= 0 {
				event.Data, event.Lease = r.Take(buffered[dataStart:dataEnd], next)
				return event, nil
			}
			event.Name = ""
		}
		if dataStart < 0 {
			r.Discard(next)
			next = 0
		}
	}
}

// AppendEvent encodes a message as a server-sent event.
func AppendEvent(dst []byte, m Message) []byte {
	return append(Append(append(dst, "event: message\ndata: "...), m), "\n\n"...)
}
