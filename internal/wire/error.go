package wire

import (
	"fmt"
	"strconv"
)

// Error codes of JSON-RPC and MCP.
const (
	CodeParse               = -32700
	CodeInvalidRequest      = -32600
	CodeMethodNotFound      = -32601
	CodeInvalidParams       = -32602
	CodeInternal            = -32603
	CodeResourceNotFound    = -32002 // before 2026-07-28
	CodeHeaderMismatch      = -32020
	CodeMissingCapability   = -32021
	CodeUnsupportedRevision = -32022
	CodeURLElicitation      = -32042 // 2025-11-25 only

	// CodeRefused is Postern's own, outside the range that JSON-RPC reserves.
	CodeRefused = -31403
)

// Error is a JSON-RPC error.
type Error struct {
	Code    int
	Message string
	Data    []byte
}

// Errorf makes an error with a formatted message.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Response is the error as the answer to the request with the given id.
func (e *Error) Response(id []byte) Message {
	return Message{ID: id, Error: Object{}.With("code", Int(e.Code)).With("message", Quote(e.Message)).With("data", e.Data).Bytes()}
}

// Code returns the code of an error response, or 0.
func Code(m Message) int {
	if m.Error == nil {
		return 0
	}
	code, _ := strconv.Atoi(string(ObjectOf(m.Error).Get("code")))
	return code
}

// Int encodes a number.
func Int[Integer int | int64](n Integer) []byte { return strconv.AppendInt(nil, int64(n), 10) }
