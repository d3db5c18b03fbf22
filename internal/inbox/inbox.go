// Package inbox keeps the messages that sources bring, hands each to its handler,
// and sends replies. Every call that it makes takes the proxy's way, so policy
// decides on it and the audit log has it. All its state is in the store.
package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// Parts is what the inbox works with.
type Parts struct {
	Store     *store.Store
	Policy    *policy.Engine
	Do        func(context.Context, dispatch.Request) dispatch.Outcome
	Approvals *approval.Service
	Callers   approval.Callers
	Announce  func(notify.Announcement)                        // must not block
	Notify    func(context.Context, notify.Announcement) error // returns once the webhook has it
	Audit     dispatch.Auditor
	Log       *slog.Logger
	// Holder names this server in leases. It lasts across restarts, so that one need not wait for its own.
	Holder string
}

// Settings is what a reload can change.
type Settings struct {
	Sources   map[string]*config.Source
	PublicURL string
	// Mask hides the secrets in a text that is bound for an upstream.
	Mask func(upstream, text string) string
}

// Inbox is the sources and threads of one store.
type Inbox struct {
	parts    Parts
	box      *seal.Box
	settings atomic.Pointer[Settings]
	changed  chan struct{}
	workers  atomic.Pointer[map[string]*worker]
}

// Refusal is an error that tells a person or an agent what to do instead.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// ErrNotFound says that there is no such source, thread, message or reply.
const ErrNotFound = Refusal("The inbox has no such thread.")

// Open returns an inbox that has no sources yet.
func Open(ctx context.Context, parts Parts) (*Inbox, error) {
	key, err := parts.Store.Key(ctx, "inbox")
	if err != nil {
		return nil, err
	}
	in := &Inbox{parts: parts, changed: make(chan struct{}, 1)}
	if in.box, err = seal.New(key); err != nil {
		return nil, err
	}
	in.settings.Store(&Settings{})
	in.workers.Store(&map[string]*worker{})
	return in, nil
}

// Configure replaces the settings. Sources that have changed are restarted, and those that are gone retired.
func (in *Inbox) Configure(settings Settings) {
	in.settings.Store(&settings)
	signal(in.changed)
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// conversation is a thread with its source's entry.
type conversation struct {
	store.Thread
	entry *config.Source
}

func (in *Inbox) conversation(ctx context.Context, source, key string) (*conversation, error) {
	entry := in.settings.Load().Sources[source]
	if entry == nil || !isKey(key) {
		return nil, ErrNotFound
	}
	thread, err := in.parts.Store.Thread(ctx, source, key)
	return &conversation{thread, entry}, orNotFound(err)
}

// isKey keeps from the database what it could not take as text.
func isKey(key string) bool {
	return strings.ToValidUTF8(key, "\x00") == key && !strings.Contains(key, "\x00")
}

func orNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return ErrNotFound
	}
	return err
}

// level is the one in force. A person's choice may be more than the source can still do.
func (c *conversation) level() string {
	level := cmp.Or(c.Level, c.entry.Autonomy)
	if c.entry.Reply == nil && level != config.LevelOff {
		return config.LevelSuggest
	}
	return level
}

func (in *Inbox) forPolicy(ctx context.Context, c *conversation) (policy.Thread, error) {
	declined, err := in.declined(ctx, c)
	return policy.Thread{Key: c.Key, Level: c.level(), AllowAuto: c.AllowAuto, Declined: declined}, err
}

// callerOf is who makes a source's calls.
func callerOf(source string) policy.Caller {
	return policy.Caller{ID: "source:" + source, Via: "source", Scopes: auth.AllScopes}
}

// ThreadPath is a thread's page in the console.
func ThreadPath(source, key string) string {
	return "/console/inbox/" + url.PathEscape(source) + "?" + url.Values{"thread": {key}}.Encode()
}

const maxErrorRunes = 500

// failureOf says why a call has no result to use, or returns nil.
func failureOf(o dispatch.Outcome) error {
	result := wire.ObjectOf(o.Result)
	switch {
	case o.Status == dispatch.Denied || o.Status == dispatch.Held:
		return fmt.Errorf("%.*s (rule %s)", maxErrorRunes, o.Message, strings.Join(o.Rules, ", "))
	case o.Status != dispatch.Answered:
		return fmt.Errorf("%.*s", maxErrorRunes, o.Message)
	case o.Error != nil:
		return wire.Errorf(wire.Code(wire.Message{Error: o.Error}), "%.*s", maxErrorRunes, wire.ObjectOf(o.Error).String("message"))
	case result.String("resultType") == "input_required":
		return errors.New("the app asks a question, and there is nobody to answer it")
	case !result.True("isError"):
		return nil
	}
	for _, block := range wire.Elements(result.Get("content")) {
		if text := wire.ObjectOf(block).String("text"); text != "" {
			return fmt.Errorf("%.*s", maxErrorRunes, text)
		}
	}
	return errors.New("the tool reports an error")
}
