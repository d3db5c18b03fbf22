// Package policybundle fetches the bundle that policy.bundle names, and keeps the last good one.
package policybundle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/policy"
)

// Feed follows one URL. One goroutine at a time may call its methods, Status aside.
type Feed struct {
	from *config.Bundle
	file string

	kept    kept
	unsaved bool

	mu       sync.Mutex
	inForce  *policy.Bundle
	lastGood time.Time // when the URL last had that bundle
	trouble  error     // since then
}

// Open reads what a server has kept. It fetches and writes nothing.
func Open(cfg *config.Config) (*Feed, error) {
	f := &Feed{from: cfg.Policy.Bundle, file: cfg.BundleFile()}
	if _, err := f.publicKeys(); err != nil {
		return nil, cfg.Mistake(err.Error(), "policy", "bundle", "public_key")
	}
	if _, err := config.ReadRoots(f.from.CAFile); err != nil {
		return nil, cfg.Mistake(err.Error(), "policy", "bundle", "ca_file")
	}
	url, _, _ := strings.Cut(f.from.URL, "?")
	var err error
	f.kept, err = readKept(f.file, url)
	return f, err
}

// publicKeys reads the file each time, so that a key can be added while the server runs.
func (f *Feed) publicKeys() ([]byte, error) {
	keys, err := os.ReadFile(f.from.PublicKey)
	if err != nil {
		return nil, err
	}
	return keys, policy.CheckBundleKeys(keys)
}

func (f *Feed) verify(archive []byte) (*policy.Bundle, error) {
	keys, err := f.publicKeys()
	if err != nil {
		return nil, err
	}
	return policy.OpenBundle(archive, keys, f.from.Scope)
}

// Start gives use the bundle at the URL, or else the last good one. It fails if use has taken neither.
func (f *Feed) Start(ctx context.Context, use func(*policy.Bundle) error) error {
	fresh := f.fetch(ctx, use)
	if fresh == nil {
		return nil
	}
	if err := f.useKept(use); err != nil {
		return fmt.Errorf("there is no policy bundle to serve with: %w\n%w", fresh, err)
	}
	f.note(fresh)
	return nil
}

// Peek is for commands. It returns the bundle that the server has in force, or with none kept the one at the URL.
func (f *Feed) Peek(ctx context.Context) (*policy.Bundle, error) {
	take := func(*policy.Bundle) error { return nil }
	if f.useKept(take) == nil {
		return f.inForce, nil
	}
	err := f.fetch(ctx, take)
	return f.inForce, err
}

func (f *Feed) useKept(use func(*policy.Bundle) error) error {
	if f.kept.Archive == nil {
		return errors.New("none has been kept from before")
	}
	b, err := f.verify(f.kept.Archive)
	if err == nil {
		err = use(b)
	}
	if err != nil {
		return fmt.Errorf("the one that was kept is refused: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inForce = b
	return nil
}

// Poll gives use the bundle at the URL if that is a new one, and keeps it if use takes it.
func (f *Feed) Poll(ctx context.Context, use func(*policy.Bundle) error) error {
	err := errors.Join(f.fetch(ctx, use), f.Save())
	f.note(err)
	return err
}

func (f *Feed) fetch(ctx context.Context, use func(*policy.Bundle) error) error {
	etag := ""
	if f.inForce != nil {
		etag = f.kept.ETag
	}
	archive, etag, err := download(ctx, f.from, etag)
	if errors.Is(err, errUnchanged) {
		f.confirm(f.inForce)
		return nil
	}
	if err != nil {
		return fmt.Errorf("the bundle at %s cannot be fetched: %w", f.kept.URL, err)
	}
	b, err := f.verify(archive)
	if err != nil {
		return fmt.Errorf("the bundle at %s is refused: %w", f.kept.URL, err)
	}
	if err = f.kept.checkOrder(b); err == nil && (f.inForce == nil || f.inForce.Digest != b.Digest) {
		err = use(b)
	}
	if err != nil {
		return fmt.Errorf("revision %s of the bundle is refused: %w", b.Revision, err)
	}
	f.unsaved = f.unsaved || etag != f.kept.ETag || string(archive) != string(f.kept.Archive)
	f.kept = f.kept.followedBy(b, archive, etag)
	f.confirm(b)
	return nil
}

// Save writes the bundle in force to the data directory, unless it is there.
func (f *Feed) Save() error {
	if !f.unsaved {
		return nil
	}
	if err := f.kept.write(f.file); err != nil {
		return fmt.Errorf("the bundle is in force, but cannot be kept for a restart: %w", err)
	}
	f.unsaved = false
	return nil
}

func (f *Feed) confirm(b *policy.Bundle) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inForce, f.lastGood = b, time.Now()
}

func (f *Feed) note(trouble error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trouble = trouble
}

// Trouble is what went wrong with the latest attempt, if anything did.
func (f *Feed) Trouble() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trouble
}

// Status is the line of `postern status`, for a feed that has started.
func (f *Feed) Status(context.Context) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	text := "revision " + f.inForce.Revision + " is in force"
	if !f.inForce.Built.IsZero() {
		text += ", built " + f.inForce.Built.Local().Format(time.RFC3339)
	}
	if f.lastGood.IsZero() {
		text += ", kept from before the start"
	} else {
		text += ", last confirmed " + f.lastGood.Format(time.RFC3339)
	}
	if f.trouble != nil {
		return "", fmt.Errorf("%s; %w", text, f.trouble)
	}
	return text, nil
}
