package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	slowestPoll    = 5 // times the interval
	maxCursorBytes = 8 << 10
)

func (r *runner) poll(ctx context.Context) {
	for wait := r.Poll.Every; ; {
		trouble, err := r.pollOnce(ctx)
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
		}
		if !sleep(ctx, wait) {
			return
		}
	}
}

func (r *runner) pollOnce(ctx context.Context) (trouble, err error) {
	arguments := wire.ObjectOf(r.Poll.Arguments)
	if r.bookmark.Cursor != nil {
		arguments = arguments.With(r.Poll.CursorArgument, r.bookmark.Cursor)
	}
	result, err := r.ask(ctx, wire.CallTool, wire.Object{}.With("name", wire.Quote(r.Poll.Tool)).With("arguments", arguments.Bytes()))
	if err != nil {
		return nil, err
	}
	found := extract(r.Paths, ToolOutput(result))
	if len(found.items) == 0 && found.trouble != nil {
		return found.trouble, nil // the cursor stays, so that mending a path loses nothing
	}
	cursor, trouble := r.nextCursor(found)
	return cmp.Or(found.trouble, trouble), r.hand(ctx, r.Poll.Tool, found.items, cursor)
}

// nextCursor keeps the old cursor unless there is a new one.
func (r *runner) nextCursor(found findings) ([]byte, error) {
	cursor := r.Poll.CursorPath.Pick(found.value)
	switch {
	case cursor == nil && r.Poll.CursorPath != "" && len(found.items) > 0:
		return r.bookmark.Cursor, fmt.Errorf("the answer has nothing at %q%s; check poll.cursor_path", r.Poll.CursorPath, keysOf(found.value))
	case jsonpath.Text(cursor) == "":
		return r.bookmark.Cursor, nil
	case len(cursor) > maxCursorBytes:
		return r.bookmark.Cursor, fmt.Errorf("the cursor is larger than %d KiB; check poll.cursor_path", maxCursorBytes>>10)
	case bytes.Contains(cursor, []byte(mask.Placeholder)):
		return r.bookmark.Cursor, errors.New("a mask hides the cursor; narrow it, or list the tool under masks.unmasked for this source")
	}
	return cursor, nil
}
