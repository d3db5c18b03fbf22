// Package source brings messages in from an MCP server, by subscribing or by polling.
package source

import (
	"context"
	"encoding/json"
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
	// Take files the items that are new together with the bookmark, which it keeps only if there is no error.
	Take(ctx context.Context, items []Item, next Bookmark) error
	// Report is told of each change of state, and of each poll and read.
	Report(state string, trouble error)
}

// Bookmark is how far a source has come.
type Bookmark struct {
	Origin string          `json:"origin"` // what is being read; another origin starts afresh
	Cursor json.RawMessage `json:"cursor,omitempty"`
	// Last has, for each resource or tool that is one whole message, the keys of what it last gave.
	Last map[string][]string `json:"last,omitempty"`
}

type runner struct {
	*config.Source
	app      App
	sink     Sink
	bookmark Bookmark
}

// Run reads a source from a bookmark on, until ctx ends.
func Run(ctx context.Context, entry *config.Source, app App, sink Sink, from Bookmark) {
	r := &runner{Source: entry, app: app, sink: sink, bookmark: from}
	origin := entry.Upstream
	if entry.Poll != nil {
		origin += " " + entry.Poll.Tool + " " + entry.Poll.CursorArgument + " " + string(entry.Poll.CursorPath)
	}
	if from.Origin != origin {
		r.bookmark = Bookmark{Origin: origin}
	}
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

// hand gives the sink what one resource or tool had.
func (r *runner) hand(ctx context.Context, from string, items []Item, cursor []byte) error {
	next := Bookmark{Origin: r.bookmark.Origin, Cursor: cursor}
	if r.Paths.Items == "" {
		items, next.Last = r.changed(from, items)
	}
	if err := r.sink.Take(ctx, items, next); err != nil {
		return err
	}
	r.bookmark = next
	return nil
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
