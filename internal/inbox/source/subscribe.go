package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	firstBackoff = time.Second
	lastBackoff  = time.Minute
	steady       = time.Minute // a connection that has held so long starts the back-off over
)

var (
	errUnsupported = errors.New("the server does not support subscriptions to these resources; check subscribe.uris, or use poll")
	errEnded       = errors.New("the server ended the subscription")
	errUnanswered  = errors.New("the server did not acknowledge the subscription")
)

func (r *runner) subscribe(ctx context.Context) {
	for wait := firstBackoff; ; wait = min(2*wait, lastBackoff) {
		held, err := r.connect(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errUnsupported):
			r.sink.Report(Error, err)
		default:
			r.sink.Report(Retrying, err)
		}
		if held >= steady {
			wait = firstBackoff
		}
		if !sleep(ctx, wait) {
			return
		}
	}
}

// connect subscribes once, and reads until the connection ends.
func (r *runner) connect(ctx context.Context) (held time.Duration, err error) {
	var listening sync.WaitGroup
	defer listening.Wait()
	connection, end := context.WithCancelCause(ctx)
	defer end(nil)

	due := &dueReads{uris: r.Subscribe.URIs, marked: map[string]bool{}, wake: make(chan struct{}, 1)}
	acknowledged := make(chan []string, 1)
	listening.Go(func() {
		wanted := wire.Object{}.With("resourceSubscriptions", wire.Strings(r.Subscribe.URIs))
		_, err := r.app.Ask(connection, wire.Listen, wire.Object{}.WithObject("notifications", wanted), func(m wire.Message) {
			switch params := wire.ObjectOf(m.Params); m.Method {
			case wire.Acknowledged:
				select {
				case acknowledged <- wire.Texts(params.Object("notifications").Get("resourceSubscriptions")):
				default:
				}
			case wire.ResourceUpdated:
				due.mark(params.String("uri"))
			}
		})
		if refused, ok := errors.AsType[*wire.Error](err); ok && refused.Code == wire.CodeMethodNotFound {
			err = errUnsupported
		}
		end(cmp.Or(err, errEnded))
	})

	var accepted []string
	select {
	case accepted = <-acknowledged:
	case <-time.After(askTimeout):
		return 0, errUnanswered
	case <-connection.Done():
		// A server that accepts nothing may say so and hang up at once.
		if len(acknowledged) == 0 {
			return 0, context.Cause(connection)
		}
		accepted = <-acknowledged
	}
	refused := slices.DeleteFunc(slices.Clone(r.Subscribe.URIs), func(uri string) bool { return slices.Contains(accepted, uri) })
	if len(refused) == len(r.Subscribe.URIs) {
		return 0, errUnsupported
	}
	began := time.Now()
	r.follow(ctx, connection.Done(), due, refused)
	return time.Since(began), context.Cause(connection)
}

// follow reads at once, and then whenever a read is due. A read outlives the connection that prompted it.
func (r *runner) follow(ctx context.Context, ended <-chan struct{}, due *dueReads, refused []string) {
	var resync, again <-chan time.Time
	if r.Subscribe.Resync > 0 {
		resync = time.Tick(r.Subscribe.Resync)
	}
	troubles, failures := map[string]error{}, map[string]error{}
	confirm := func() {}
	due.mark("")
	for wait := firstBackoff; ; {
		for _, uri := range due.take() {
			troubles[uri], failures[uri] = r.read(ctx, uri)
		}
		if ctx.Err() != nil {
			return
		}
		if err := r.firstOf(failures); err != nil {
			again, wait = time.After(wait), min(2*wait, lastBackoff)
			r.sink.Report(Retrying, err)
		} else {
			again, wait = nil, firstBackoff
			r.reportListening(r.firstOf(troubles), refused)
			if r.firstOf(troubles) == nil {
				confirm()
			}
		}
		confirm = func() {}
		select {
		case confirm = <-r.sink.Demands():
			due.mark("")
		case <-due.wake:
		case <-resync:
			due.mark("")
		case <-again:
			due.mark("")
		case <-ended:
			return
		}
	}
}

func (r *runner) reportListening(trouble error, refused []string) {
	if trouble == nil && len(refused) > 0 {
		trouble = fmt.Errorf("the server refused a subscription to %s; check subscribe.uris", refused[0])
	}
	if trouble != nil {
		r.sink.Report(Error, trouble)
	} else {
		r.sink.Report(Listening, nil)
	}
}

func (r *runner) firstOf(byURI map[string]error) error {
	for _, uri := range r.Subscribe.URIs {
		if err := byURI[uri]; err != nil {
			return fmt.Errorf("%s: %w", uri, err)
		}
	}
	return nil
}

// dueReads merges the notices that come during a read into one more read.
type dueReads struct {
	uris []string
	wake chan struct{}

	mu     sync.Mutex
	marked map[string]bool
}

// mark makes one resource due, or all of them for a URI that is none of theirs, such as a part's.
func (d *dueReads) mark(changed string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := !slices.Contains(d.uris, changed)
	for _, uri := range d.uris {
		d.marked[uri] = d.marked[uri] || all || uri == changed
	}
	if len(d.wake) == 0 {
		d.wake <- struct{}{}
	}
}

func (d *dueReads) take() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.wake:
	default:
	}
	due := slices.DeleteFunc(slices.Clone(d.uris), func(uri string) bool { return !d.marked[uri] })
	clear(d.marked)
	return due
}
