package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	slowestPoll    = 5 // times the interval
	maxCursorBytes = 8 << 10
)

func (r *runner) poll(ctx context.Context) {
	confirm := func() {}
	for wait := r.Poll.Every; ; {
		trouble, err := r.readPages(ctx, r.Poll)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			wait = min(2*wait, slowestPoll*r.Poll.Every)
			r.sink.Report(Retrying, err)
		case trouble != nil:
			wait = r.Poll.Every
			r.sink.Report(Error, trouble)
		default:
			wait = r.Poll.Every
			r.sink.Report(Polling, nil)
			confirm()
		}
		select {
		case <-time.After(wait):
			confirm = func() {}
		case confirm = <-r.sink.Demands():
		case <-ctx.Done():
			return
		}
	}
}

// readPages follows the cursor until the tool has nothing more. Trouble is an answer that cannot be used, in whole or in part.
func (r *runner) readPages(ctx context.Context, tool *config.Poll) (trouble, err error) {
	if err := r.rewindIfRestarted(ctx, tool); err != nil {
		return nil, err
	}
	for {
		asked, before := r.bookmark.Cursor, r.bookmark.Newest
		page, err := r.fetch(ctx, tool, asked)
		if err != nil {
			return nil, err
		}
		if len(page.items) == 0 && page.trouble != nil {
			return page.trouble, nil // the cursor stays, so that mending a path loses nothing
		}
		cursor, badCursor := nextCursor(tool, asked, page)
		trouble = cmp.Or(trouble, page.trouble, badCursor)
		if err := r.file(ctx, tool.Tool, Batch{Items: page.items, Next: r.bookmark}, asked, cursor); err != nil {
			return trouble, err
		}
		// An app may repeat its last items for ever, each time with another cursor.
		if r.Paths.Items == "" || bytes.Equal(cursor, asked) || len(page.items) == 0 || before.among(page.items[len(page.items)-1:]) {
			return trouble, nil
		}
	}
}

// rewindIfRestarted finds out whether a numeric cursor still holds. An app that counts
// from zero again gives no sign of it: it only leaves out the messages below the cursor.
func (r *runner) rewindIfRestarted(ctx context.Context, tool *config.Poll) error {
	b := &r.bookmark
	if numberOf(b.Cursor) == 0 || r.Paths.Items == "" {
		return nil
	}
	if len(b.Newest.Items) > 0 {
		if page, err := r.fetch(ctx, tool, b.Newest.Cursor); err != nil || b.Newest.among(page.items) {
			return err
		}
	}
	first, err := r.fetch(ctx, tool, nil)
	if err != nil || len(first.items) == 0 && first.trouble != nil {
		return err
	}
	next := *b
	next.Oldest, next.Newest = landmarkOf(nil, first.items), Landmark{}
	// The newest messages may merely have been deleted. Without any landmark, the cursor gets the benefit of the doubt.
	if b.Oldest.among(first.items) || len(b.Oldest.Items) == 0 && len(first.items) > 0 {
		return r.take(ctx, Batch{Next: next})
	}
	// An app that answers with its latest messages when it is given no cursor must not make us skip ahead.
	cursor, _ := nextCursor(tool, nil, first) // the next page reports a bad one
	cursor = slices.MinFunc([][]byte{cursor, b.Cursor}, func(x, y []byte) int { return cmp.Compare(numberOf(x), numberOf(y)) })
	return r.file(ctx, tool.Tool, Batch{Items: first.items, Next: next, KeysReused: b.Oldest.sharesKeys(first.items)}, nil, cursor)
}

func (r *runner) fetch(ctx context.Context, tool *config.Poll, cursor []byte) (findings, error) {
	arguments := wire.ObjectOf(tool.Arguments)
	if cursor != nil {
		arguments = arguments.With(tool.CursorArgument, cursor)
	}
	result, err := r.ask(ctx, wire.CallTool, wire.Object{}.With("name", wire.Quote(tool.Tool)).With("arguments", arguments.Bytes()))
	if err != nil {
		return findings{}, err
	}
	return extract(r.Paths, ToolOutput(result)), nil
}

// numberOf is a JSON value as a positive whole number, or else zero. The text "7" counts too.
func numberOf(value []byte) int64 {
	n, _ := strconv.ParseInt(jsonpath.Text(value), 10, 64)
	return max(n, 0)
}

// nextCursor keeps the old cursor unless there is a new one.
func nextCursor(tool *config.Poll, old []byte, found findings) ([]byte, error) {
	cursor := tool.CursorPath.Pick(found.value)
	switch {
	case cursor == nil && tool.CursorPath != "" && len(found.items) > 0:
		return old, fmt.Errorf("the answer has nothing at %q%s; check cursor_path", tool.CursorPath, keysOf(found.value))
	case jsonpath.Text(cursor) == "":
		return old, nil
	case len(cursor) > maxCursorBytes:
		return old, fmt.Errorf("the cursor is larger than %d KiB; check cursor_path", maxCursorBytes>>10)
	case bytes.Contains(cursor, []byte(mask.Placeholder)):
		return old, errors.New("a mask hides the cursor; narrow it, or list the tool under masks.unmasked for this source")
	}
	return cursor, nil
}
