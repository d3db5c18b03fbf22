package wire

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A peer's word on the length is taken only this far, so that promising much and sending little costs little.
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

// GuessID returns the id of a message that cannot be used, if one can be made out
// before the damage. It serves only to tell which request has failed.
func GuessID(damaged []byte) []byte {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(damaged), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	for {
		name, err := decoder.ReadToken()
		if err != nil || name.Kind() != '"' {
			return nil
		}
		isID := name.String() == "id"
		value, err := decoder.ReadValue()
		if err != nil {
			return nil
		}
		if isID {
			return bytes.Clone(value)
		}
	}
}
