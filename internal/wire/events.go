package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// ErrTooLarge says that a message is over the limit.
var ErrTooLarge = errors.New("the message is larger than limits.response_bytes")

// Event is one server-sent event.
type Event struct {
	Name string
	Data []byte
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

	lines   *bufio.Scanner
	limit   int
	afterCR bool
	scanned int // how much of an unfinished line holds no line end
	started bool
}

// NewEventReader reads events whose data has at most limit bytes.
func NewEventReader(stream io.Reader, limit int) *EventReader {
	r := &EventReader{lines: bufio.NewScanner(stream), limit: limit}
	r.lines.Buffer(make([]byte, 2048), limit+len("data: \r\n"))
	r.lines.Split(r.splitLine)
	return r
}

// splitLine ends a line at CR, LF or both, without waiting to see whether LF follows.
func (r *EventReader) splitLine(data []byte, _ bool) (advance int, line []byte, err error) {
	start := 0
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, r.scanned)
	length := bytes.IndexAny(data[from:], "\r\n")
	if length < 0 {
		r.scanned = len(data)
		return 0, nil, nil
	}
	end := from + length
	r.scanned, r.afterCR = 0, data[end] == '\r'
	return end + 1, data[start:end], nil
}

// Next returns the next event that has data, or io.EOF. An unfinished event is dropped.
func (r *EventReader) Next() (Event, error) {
	var event Event
	id := r.LastID
	for r.lines.Scan() {
		line := r.lines.Bytes()
		if !r.started {
			line, r.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		if len(line) == 0 {
			r.LastID = id
			if event.Data != nil {
				event.Data = event.Data[:len(event.Data)-1]
				return event, nil
			}
			event = Event{}
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if len(event.Data)+len(value) > r.limit {
				return Event{}, ErrTooLarge
			}
			event.Data = append(append(event.Data, value...), '\n')
		case "event":
			event.Name = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
	switch err := r.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return Event{}, ErrTooLarge
	case err != nil:
		return Event{}, err
	}
	return Event{}, io.EOF
}

// AppendEvent encodes a message as a server-sent event.
func AppendEvent(dst []byte, m Message) []byte {
	return append(Append(append(dst, "event: message\ndata: "...), m), "\n\n"...)
}
