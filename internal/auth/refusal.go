package auth

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Refusal is an error that is meant for the client, in the terms of RFC 6749.
// Any other error is a fault of ours, which only the log describes.
type Refusal struct {
	Status      int
	Code        string
	Reason      string // for the audit log, which sums by it: a few fixed words, never the client's
	Description string // the cause and the mend
	RetryAfter  time.Duration
}

// Unavailable is what a client is told of a fault of ours.
var Unavailable = &Refusal{
	Status: http.StatusServiceUnavailable, Code: "temporarily_unavailable", Reason: "server-fault",
	Description: "Postern cannot sign anyone in just now. The cause is in its log.", RetryAfter: 5 * time.Second,
}

// InvalidToken refuses a bearer token.
func InvalidToken(reason, format string, args ...any) *Refusal {
	return &Refusal{Status: http.StatusUnauthorized, Code: "invalid_token", Reason: reason, Description: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Description }

// SafeDescription is Description in the characters that RFC 6749 allows there,
// which are safe in a quoted header too.
func (r *Refusal) SafeDescription() string {
	return strings.Map(func(c rune) rune {
		switch {
		case c == '"':
			return '\''
		case c < ' ' || c > '~' || c == '\\':
			return '?'
		}
		return c
	}, r.Description)
}

// SetRetryAfter sets that header, if waiting will help.
func (r *Refusal) SetRetryAfter(header http.Header) {
	if r.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(wholeSeconds(r.RetryAfter)))
	}
}

// Write answers with the refusal as JSON.
func (r *Refusal) Write(w http.ResponseWriter) {
	r.SetRetryAfter(w.Header())
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(r.Status)
	_ = json.NewEncoder(w).Encode(struct { // a client that has left needs no answer
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}{r.Code, r.SafeDescription()})
}

func wholeSeconds(d time.Duration) int {
	return int(math.Ceil(d.Seconds()))
}
