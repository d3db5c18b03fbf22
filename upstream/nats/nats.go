// Package nats lets an agent watch a live NATS bus for a few seconds. It never publishes.
//
// The package checks that a subject is well formed and captures it. Which
// subjects may be captured is for the "nats" policy profile to say, which
// learns the lists from the tool list_subjects.
package nats

import (
	"cmp"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/url"

	"github.com/postern-mcp/postern/internal/selector"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

const (
	defaultPayloadBytes = 64 << 10
	defaultCaptureBytes = 1 << 20
	// Each capture holds a connection, and may buffer the largest message that the server allows.
	maxCaptures = 32
)

// Options says which bus to serve, and how.
type Options struct {
	Name    string         // the upstream's name
	URL     string         // nats://, tls://, ws:// or wss://
	RootCAs *x509.CertPool // if set, TLS is a must

	Subjects, DenySubjects []string // as list_subjects gives them

	// The first login that names a caller is used. Without one, no credentials are sent.
	Logins []Login

	// Mask hides secrets in text. No mask reaches into base64, so a binary
	// payload in which it finds one is replaced whole.
	Mask func(string) string

	PayloadBytes int // kept of one message; 64 KiB if zero
	CaptureBytes int // kept of one capture; 1 MiB if zero
	MessageBytes int // the largest answer
	Version      string
	Log          *slog.Logger
}

// Login is one way to sign in to the bus: User and Password, Token, CredsFile or none of them.
type Login struct {
	Callers   []string // ids, group:NAME or email:ADDRESS, in which * stands for any text
	User      string
	Password  string
	Token     string
	CredsFile string
}

// New returns the upstream. It connects only for the time of a capture.
func New(options Options) (upstream.Upstream, error) {
	b, err := newBus(options)
	if err != nil {
		return nil, err
	}
	served := mcp.InProcess(b.newServer(), mcp.Options{Name: options.Name, MessageBytes: options.MessageBytes, Log: options.Log})
	return reachable{served, b}, nil
}

type bus struct {
	Options
	address  string // the URL without its path and query, which may hold a key
	captures chan struct{}
}

func newBus(options Options) (*bus, error) {
	address, err := url.Parse(options.URL)
	if err != nil || address.Host == "" || address.User != nil {
		return nil, errors.New("url must be the NATS server's address without credentials, such as nats://127.0.0.1:4222")
	}
	options.PayloadBytes = cmp.Or(options.PayloadBytes, defaultPayloadBytes)
	options.CaptureBytes = cmp.Or(options.CaptureBytes, defaultCaptureBytes)
	return &bus{Options: options, address: address.Scheme + "://" + address.Host, captures: make(chan struct{}, maxCaptures)}, nil
}

func (b *bus) loginOf(caller selector.Caller) Login {
	for _, login := range b.Logins {
		if caller.Fits(login.Callers) {
			return login
		}
	}
	return Login{}
}
