// Package kanna serves Kanna, a web UI for coding agents, as an MCP server. It
// sends the commands that Kanna's own UI sends, so open browsers keep updating.
//
// The package checks that a request is well formed and carries it out. Which
// requests may be made, and which values are secret, is for the "kanna" policy
// profile to say.
package kanna

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

// Options says which Kanna to serve, and how.
type Options struct {
	Name     string // the upstream's name
	URL      string // such as http://127.0.0.1:3210
	Password string // empty for a Kanna that has none
	// Attribute appends "via MCP", the client's name and the call id to messages and comments.
	Attribute bool
	// TrustLinks allows files of a folder in which Postern cannot look for symbolic links.
	TrustLinks bool
	// Timeout bounds each command; those that run git or an installer get six times as long. The default is 20 s.
	Timeout time.Duration
	// Mask hides secrets in text. With it, no file is cut inside a secret, or given as base64 if it holds one.
	Mask func(string) string
	// Learn, if set, is given the secrets in Kanna's settings: before any answer, and whenever they change.
	Learn func(secrets []string)
	// SecretsIn goes with Learn. It returns the secrets in one value of a saved MCP server, and none for a mere setting.
	SecretsIn func(name, value string) []string
	Sends     Sends
	// Stopping, if set, is closed when the server begins to stop. Waits then answer with what they have.
	Stopping <-chan struct{}
	// Lock, if set, keeps out the other processes that share Sends.
	Lock         func(ctx context.Context, name string) (unlock func(), err error)
	MessageBytes int // the largest answer
	Version      string
	Log          *slog.Logger
}

// Sends remembers the messages that were sent, so that none is sent twice.
type Sends interface {
	// RememberSend keeps the record until the given time, in place of any other under that key.
	RememberSend(ctx context.Context, key string, record []byte, until time.Time) error
	// RecallSend returns the record, or nil if there is none or its time has passed.
	RecallSend(ctx context.Context, key string) ([]byte, error)
}

// New returns the upstream. It connects on first use, so Kanna may start later.
func New(options Options) (upstream.Upstream, error) {
	a, err := newAdapter(options)
	if err != nil {
		return nil, err
	}
	served := mcp.InProcess(a.server, mcp.Options{Name: options.Name, MessageBytes: options.MessageBytes, Log: options.Log})
	return &connected{served, a.client, sync.OnceFunc(func() { go a.watchSecrets() })}, nil
}

// connected is the server together with its connection to Kanna.
type connected struct {
	upstream.Upstream
	client *client
	watch  func()
}

// Send tells the proxy when Kanna cannot be reached, so that the call counts
// against no limit, and a policy's look-up can give the cause.
func (c *connected) Send(ctx context.Context, from *upstream.Client, message upstream.Message, to upstream.Receiver) error {
	c.watch()
	if message.Method == wire.CallTool {
		if _, err := c.client.connect(ctx); err != nil {
			return fmt.Errorf("%w: %w", upstream.ErrNotSent, err)
		}
	}
	return c.Upstream.Send(ctx, from, message, to)
}

// Reach reports whether Kanna is there, for the console.
func (c *connected) Reach(ctx context.Context) error {
	_, err := c.client.connect(ctx)
	return err
}

// Launch is empty, since Kanna gives no sign of having been restarted.
func (*connected) Launch(context.Context) (string, error) { return "", nil }

func (c *connected) Close() error {
	c.client.close()
	return c.Upstream.Close()
}

type adapter struct {
	options Options
	server  *sdk.Server
	client  *client
	locks   locks
	secrets knownSecrets
	pace    pace
}

func newAdapter(options Options) (*adapter, error) {
	base, err := url.Parse(options.URL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("url must be Kanna's address, such as http://127.0.0.1:3210")
	}
	origin := base.Scheme + "://" + base.Host
	if base.User != nil || base.RawQuery != "" || strings.Trim(base.Path, "/") != "" {
		return nil, fmt.Errorf("url must be Kanna's address alone: write %s, and any password under password", origin)
	}
	if options.Sends == nil {
		return nil, errors.New("no store for sent messages was given")
	}
	a := &adapter{
		options: options,
		client:  newClient(origin, options.Password, cmp.Or(options.Timeout, 20*time.Second), cmp.Or(options.Log, slog.Default()).With("upstream", options.Name)),
		pace:    usualPace,
	}
	a.server = a.newServer()
	return a, nil
}
