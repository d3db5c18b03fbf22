package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/safetext"
)

const (
	formatVersion = 1
	maxLine       = 1 << 20 // bytes, with the newline
	maxHeader     = 256
	timeLayout    = "2006-01-02T15:04:05.000000Z"
)

// hash is the SHA-256 of a line without its newline.
type hash [sha256.Size]byte

func (h hash) String() string { return hex.EncodeToString(h[:]) }

// header holds the fields that every record starts with.
type header struct {
	V     int       `json:"v"`
	Seq   uint64    `json:"seq"`
	Time  time.Time `json:"time"`
	Event string    `json:"event"`
	Prev  string    `json:"prev"`
}

var errNoRecord = errors.New("is not an audit record")

// parseHeader's errors complete the sentence "This line ...".
func parseHeader(line []byte) (header, error) {
	var h header
	// The header comes first, so the rest of the line need not be decoded.
	const prevKey = `,"prev":"`
	prev := bytes.Index(line, []byte(prevKey))
	end := prev + len(prevKey) + 2*sha256.Size + len(`"`)
	switch {
	case bytes.HasSuffix(line, []byte("\r")):
		return h, errors.New("ends in CRLF, as if an editor or a transfer in text mode had rewritten the file")
	case prev < 0 || end > len(line) || json.Unmarshal(append(line[:end:end], '}'), &h) != nil || h.Seq == 0 || !json.Valid(line):
		return h, errNoRecord
	case h.V != formatVersion:
		return h, fmt.Errorf("has format version %d, and this Postern knows only version %d", h.V, formatVersion)
	}
	return h, nil
}

// appendLine appends a whole line. The body comes from an [encoder].
func appendLine(line []byte, seq uint64, at time.Time, event string, prev hash, body []byte) []byte {
	line = strconv.AppendInt(append(line, `{"v":`...), formatVersion, 10)
	line = strconv.AppendUint(append(line, `,"seq":`...), seq, 10)
	line = at.UTC().AppendFormat(append(line, `,"time":"`...), timeLayout)
	line = strconv.AppendQuote(append(line, `","event":`...), event)
	line = hex.AppendEncode(append(line, `,"prev":"`...), prev[:])
	return append(append(append(line, '"'), body...), "}\n"...)
}

// encoder turns an event's fields into the part of a line after the header.
type encoder struct {
	json   *json.Encoder
	object bytes.Buffer
	body   []byte
}

var encoders = sync.Pool{New: func() any {
	e := &encoder{}
	e.json = json.NewEncoder(&e.object)
	e.json.SetEscapeHTML(false)
	return e
}}

// encode's result is good until the encoder is used again.
func (e *encoder) encode(fields any) ([]byte, error) {
	e.object.Reset()
	if err := e.json.Encode(fields); err != nil {
		return nil, err
	}
	object := bytes.TrimSpace(e.object.Bytes())
	if string(object) == "null" || string(object) == "{}" {
		return nil, nil
	}
	if object[0] != '{' {
		return nil, errors.New("its fields are not a JSON object")
	}
	if name := headerFieldIn(object); name != "" {
		return nil, fmt.Errorf("the field %q belongs to the log itself", name)
	}
	e.body = safetext.Append(append(e.body[:0], ','), object[1:len(object)-1])
	if len(e.body) > maxLine-maxHeader {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLine)
	}
	return e.body, nil
}

// headerFieldIn returns a key of a compact JSON object that would repeat one of the header.
func headerFieldIn(object []byte) string {
	for i, depth := 0, 0; i < len(object); i++ {
		switch object[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			start := i + 1
			for i++; object[i] != '"'; i++ {
				if object[i] == '\\' {
					i++
				}
			}
			if depth == 1 && object[i+1] == ':' && isHeaderField(string(object[start:i])) {
				return string(object[start:i])
			}
		}
	}
	return ""
}

func isHeaderField(name string) bool {
	return name == "v" || name == "seq" || name == "time" || name == "event" || name == "prev"
}
