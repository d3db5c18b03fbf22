package wire

import (
	"errors"
	"io"
)

// A Content-Length is trusted only this far, so that announcing much and sending little costs little.
const maxPreallocation = 1 << 20

// ReadAll is io.ReadAll for a body whose length may be known, and is -1 otherwise.
func ReadAll(body io.Reader, length int64) ([]byte, error) {
	if length < 0 || length > maxPreallocation {
		return io.ReadAll(body)
	}
	// One byte more, so that the body is read to its end and its connection is free.
	data := make([]byte, length+1)
	n, err := io.ReadFull(body, data)
	if int64(n) == length && (errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)) {
		err = nil
	}
	return data[:n], err
}
