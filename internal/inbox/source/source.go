// Package source brings messages in from an MCP server, by subscribing or by polling.
package source

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/wire"
)

// The states of a source.
const (
	Connecting = "connecting"
	Listening  = "listening"
	Polling    = "polling"
	Retrying   = "retrying" // the app could not be reached, or refused
	Error      = "error"    // what the app gives cannot be used, in whole or in part
	Disabled   = "disabled"
)

const askTimeout = time.Minute

// App is a source's upstream, reached in the protocol of 2026.
type App interface {
	// Ask returns a request's result, and passes on any notifications before it.
	// A refusal, a JSON-RPC error and a result with isError are all errors.
	Ask(ctx context.Context, method string, params wire.Object, notified func(wire.Message)) ([]byte, error)
}

// Sink takes what a source finds.
type Sink interface {
	// Seen has an entry for each of the items' keys that has been taken before.
	Seen(ctx context.Context, items []Item) (map[string]bool, error)
	// Take files a batch's new items. It keeps the rest of the batch only if there is no error.
	Take(ctx context.Context, batch Batch) error
	// Report is told of each change of state, and of each poll and read.
	Report(state string, trouble error)
	// Demands asks for a read at once. The function is called if that read has gone well.
	Demands() <-chan func()
}

// Batch is what one answer of the app brings.
type Batch struct {
	Items []Item
	Next  Bookmark
	Gap   string // why messages before these are, or may be, missing
	// KeysReused says that the app has restarted and gives old keys to new messages, so that no earlier key counts.
	KeysReused bool
}

type runner struct {
	*config.Source
	app      App
	sink     Sink
	bookmark Bookmark
}

// Origin names what a source reads, starting with its upstream.
func Origin(entry *config.Source) string {
	if entry.Poll == nil {
		return entry.Upstream
	}
	return entry.Upstream + " " + entry.Poll.Tool + " " + entry.Poll.CursorArgument + " " + string(entry.Poll.CursorPath)
}

// Run reads a source from a bookmark on, until ctx ends.
func Run(ctx context.Context, entry *config.Source, app App, sink Sink, from Bookmark) {
	r := &runner{Source: entry, app: app, sink: sink, bookmark: from}
	if from.Origin != Origin(entry) {
		r.bookmark = Bookmark{}
	}
	paths := KeyOf(fmt.Sprint(entry.Paths.Key, "|", entry.Paths.Thread, "|", entry.Paths.Text))[:8]
	if from.Paths != paths {
		r.bookmark.Oldest, r.bookmark.Newest = Landmark{}, Landmark{}
	}
	r.bookmark.Origin, r.bookmark.Paths = Origin(entry), paths
	sink.Report(Connecting, nil)
	if entry.Poll != nil {
		r.poll(ctx)
	} else {
		r.subscribe(ctx)
	}
}

func (r *runner) ask(ctx context.Context, method string, params wire.Object) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return r.app.Ask(ctx, method, params, nil)
}

// file gives the sink what a resource or tool answered to the cursor asked, and moves on to the cursor next.
func (r *runner) file(ctx context.Context, from string, batch Batch, asked, next []byte) error {
	b := &batch.Next
	if r.Paths.Items == "" {
		batch.Items, b.Last = r.changed(from, batch.Items)
		b.Cursor = next
		return r.take(ctx, batch)
	}
	b.advance(asked, next, batch.Items)
	seen, err := r.sink.Seen(ctx, batch.Items)
	if err != nil {
		return err
	}
	batch.Gap = b.findGap(batch.Items, numberOf(next), func(item Item) bool {
		_, known := seen[item.Key]
		return !known || batch.KeysReused
	})
	return r.take(ctx, batch)
}

func (r *runner) take(ctx context.Context, batch Batch) error {
	err := r.sink.Take(ctx, batch)
	if err == nil {
		r.bookmark = batch.Next
	}
	return err
}

// changed compares whole messages with the last read alone, so that one which comes back is news again.
func (r *runner) changed(from string, items []Item) (news []Item, last map[string][]string) {
	last = map[string][]string{}
	if r.Subscribe != nil {
		for _, uri := range r.Subscribe.URIs {
			last[uri] = r.bookmark.Last[uri]
		}
	}
	var keys []string
	for _, item := range items {
		keys = append(keys, item.Key)
		if !slices.Contains(r.bookmark.Last[from], item.Key) {
			item.Key = ""
			news = append(news, item)
		}
	}
	if last[from] = keys; keys == nil { // an answer that was empty or unusable is no change
		last[from] = r.bookmark.Last[from]
	}
	return news, last
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
