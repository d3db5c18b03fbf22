package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/postern-mcp/postern/internal/wire"
)

// read files what a resource has. Trouble is an answer that cannot be used, in whole or in part.
func (r *runner) read(ctx context.Context, uri string) (trouble, err error) {
	result, err := r.ask(ctx, wire.ReadResource, wire.Object{}.With("uri", wire.Quote(uri)))
	if err != nil {
		return nil, err
	}
	var all findings
	for _, content := range wire.Elements(wire.ObjectOf(result).Get("contents")) {
		text := wire.ObjectOf(content).Get("text")
		if !wire.IsString(text) {
			all.trouble = cmp.Or(all.trouble, errors.New("the resource is binary, and a source needs text"))
			continue
		}
		found := extract(r.Paths, []byte(wire.Text(text)))
		all = findings{found.value, append(all.items, found.items...), cmp.Or(all.trouble, found.trouble)}
	}
	switch {
	case len(all.items) > maxItems:
		return fmt.Errorf("the resource has %d items, and the most is %d", len(all.items), maxItems), nil
	case r.Subscribe.CatchUp == nil || len(all.items) == 0 && all.trouble != nil:
		return all.trouble, r.file(ctx, uri, Batch{Items: all.items, Next: r.bookmark}, nil, r.bookmark.Cursor)
	}
	return r.fileWindow(ctx, uri, all)
}

// fileWindow is for a resource that shows only the newest messages. If it has left
// some out, and does not reach back to those already read, a tool fetches the rest.
func (r *runner) fileWindow(ctx context.Context, uri string, window findings) (trouble, err error) {
	tool := r.Subscribe.CatchUp.Poll()
	if !bytes.Equal(r.Subscribe.CatchUp.When.Pick(window.value), wire.True) || r.bookmark.Newest.among(window.items) {
		cursor, badCursor := nextCursor(tool, r.bookmark.Cursor, window)
		return cmp.Or(window.trouble, badCursor), r.file(ctx, uri, Batch{Items: window.items, Next: r.bookmark}, r.bookmark.Cursor, cursor)
	}
	if trouble, err = r.readPages(ctx, tool); err != nil {
		err = fmt.Errorf("it leaves out older messages, and %s failed to fetch them: %w", tool.Tool, err)
	}
	// The newest come in even if that failed. The bookmark stays, so that the next read tries again.
	return cmp.Or(trouble, window.trouble), cmp.Or(err, r.take(ctx, Batch{Items: window.items, Next: r.bookmark}))
}
