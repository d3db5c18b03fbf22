package mask

import (
	"bytes"
	"encoding/base64"
	"slices"
)

// sextets maps a character of base64 to its six bits, and any other byte to -1.
var sextets = func() (table [256]int8) {
	for b := range table {
		table[b] = int8(bytes.IndexByte([]byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"), byte(b)))
	}
	return table
}()

const shortestBase64 = 16

// mayBeBase64Text looks at the start of a text. It rules out nearly all that is not text in base64.
func mayBeBase64Text(text []byte) bool {
	if len(text) < shortestBase64 {
		return false
	}
	for i := 0; i < shortestBase64; i += 4 {
		bits := int32(sextets[text[i]])<<18 | int32(sextets[text[i+1]])<<12 | int32(sextets[text[i+2]])<<6 | int32(sextets[text[i+3]])
		if bits < 0 || isControl(byte(bits>>16)) || isControl(byte(bits>>8)) || isControl(byte(bits)) {
			return bytes.HasPrefix(text, []byte("data:"))
		}
	}
	return true
}

// isControl reports whether a byte is one that only binary files have.
func isControl(c byte) bool { return c < ' ' && (c < '\t' || c > '\r') && c != 0x1b }

// base64 masks the text that a whole string or data: URI encodes, and reports
// whether it changed. Binary data stays as it is.
func (w *walk) base64(encoded []byte, at *location, level int) bool {
	if !mayBeBase64Text(encoded) {
		return false
	}
	start := 0
	if bytes.HasPrefix(encoded, []byte("data:")) {
		header, _, found := bytes.Cut(encoded[:min(len(encoded), 128)], []byte(";base64,"))
		if start = len(header) + len(";base64,"); !found || !mayBeBase64Text(encoded[start:]) {
			return false
		}
	}
	end := len(bytes.TrimRight(encoded, "\r\n"))
	text, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(encoded[start:end], "=\r\n"))
	if err != nil || slices.ContainsFunc(text, isControl) {
		return false
	}
	if level == maxLevels {
		w.edits = append(w.edits, redact(start, end, kindTooDeep))
		return true
	}
	mark, outer := len(w.edits), w.secrets
	if w.secrets, err = w.scannerFor(text); err != nil {
		w.err = err
	}
	w.text(text, &location{nodes: at.nodes}, level+1)
	if w.secrets = outer; len(w.edits) == mark {
		return false
	}
	masked := base64.StdEncoding.EncodeToString(apply(text, w.edits[mark:]))
	for i := range w.edits[mark:] { // they change nothing now, but are still counted
		w.edits[mark+i] = edit{start: end, end: end, kind: w.edits[mark+i].kind}
	}
	w.edits[mark].start, w.edits[mark].with = start, masked
	return true
}
