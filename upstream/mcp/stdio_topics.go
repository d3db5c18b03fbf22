package mcp

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	// listsTopic is the key of the topic of changed lists. Each other key is a resource's URI.
	listsTopic = ""
	// closeWait is how long a cancelled subscription gets to end, before another takes its topic.
	closeWait = 100 * time.Millisecond
)

// topics holds one subscriptions/listen with a modern child for each thing that
// clients want to hear of. Their own requests cannot simply be passed on: a
// go-sdk server tells only the latest listener on a connection, and nobody once that has left.
type topics struct {
	process  *process
	changing *semaphore.Weighted // guards open
	open     map[string]*topic
	stale    atomic.Bool // a subscription has ended since the topic of lists was opened
}

type topic struct {
	id           []byte
	stop         context.CancelFunc
	closing      atomic.Bool
	acknowledged chan struct{} // closed once agreed is set, or the topic has ended
	agreed       wire.Object
	ended        chan struct{}
}

func newTopics(p *process) *topics {
	return &topics{process: p, changing: semaphore.NewWeighted(1), open: map[string]*topic{}}
}

var coreFilterKeys = []string{"toolsListChanged", "promptsListChanged", "resourcesListChanged", "resourceSubscriptions"}

func (t *topics) serveListen(ctx context.Context, from *upstream.Client, request wire.Message, to upstream.Receiver) error {
	if err := t.changing.Acquire(ctx, 1); err != nil {
		return notSent(context.Cause(ctx))
	}
	sessions := t.process.sessions
	source := notificationSource{lists: t.subscribe(ctx, listsTopic), subscriptions: sessions.subscriptions, listen: sessions.listen}
	t.changing.Release(1)
	filter := wire.ObjectOf(request.Params).Object("notifications").Without(coreFilterKeys...)
	if len(filter) == 0 {
		return source.serve(ctx, from, request, to)
	}
	return t.serveWithExtensions(ctx, source, from, request, filter, to)
}

// serveWithExtensions passes on the part of a filter that only the child understands, such as taskIds.
func (t *topics) serveWithExtensions(ctx context.Context, source notificationSource, from *upstream.Client, request wire.Message, filter wire.Object, to upstream.Receiver) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	shared := &lockedReceiver{to: to}
	defer shared.close()
	agreed, ended := make(chan wire.Object, 1), make(chan error, 1)
	acknowledged := make(chan struct{}) // nothing may come before the acknowledgement of both parts
	go func() {
		part := wire.Message{ID: request.ID, Method: wire.Listen, Params: wire.ObjectOf(request.Params).WithObject("notifications", filter).Bytes()}
		active := true
		ended <- t.process.sendModern(ctx, part, receiver{receive: func(m wire.Message) error {
			switch {
			case m.Method == wire.Acknowledged && !isClosed(acknowledged):
				extensions := wire.ObjectOf(m.Params).Object("notifications").Without(coreFilterKeys...)
				active = len(extensions) > 0
				agreed <- extensions
				select {
				case <-acknowledged:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			case active:
				return shared.Receive(m)
			}
			return nil
		}})
		if active {
			cancel()
		}
		t.renewLists()
	}()
	select {
	case source.extensions = <-agreed:
	case err := <-ended:
		return err
	}
	release := sync.OnceFunc(func() { close(acknowledged) })
	return source.serve(ctx, from, request, receiver{receive: func(m wire.Message) error {
		defer release()
		return shared.Receive(m)
	}})
}

// renewLists is for the end of any subscription, at which go-sdk forgets who listens for changed lists.
func (t *topics) renewLists() {
	t.stale.Store(true)
	t.whileChanging(func() {
		if t.stale.Swap(false) { // once for many that end together
			t.unsubscribe(listsTopic)
			t.subscribe(t.process.life, listsTopic)
		}
	})
}

func (t *topics) whileChanging(change func()) {
	if t.changing.Acquire(t.process.life, 1) == nil {
		defer t.changing.Release(1)
		change()
	}
}

// ask takes resources/subscribe and resources/unsubscribe, as a legacy child would.
func (t *topics) ask(ctx context.Context, method string, params wire.Object) (wire.Message, error) {
	if err := t.changing.Acquire(ctx, 1); err != nil {
		return wire.Message{}, notSent(context.Cause(ctx))
	}
	defer t.changing.Release(1)
	if uri := params.String("uri"); uri != listsTopic {
		if method == wire.Subscribe && slices.Contains(wire.Texts(t.subscribe(ctx, uri).Get("resourceSubscriptions")), uri) {
			return wire.Message{Result: wire.EmptyObject}, nil
		}
		t.unsubscribe(uri)
	}
	return wire.Errorf(wire.CodeInvalidParams, "The app tells of no changes to this resource.").Response(nil), nil
}

// subscribe opens a topic unless it is open, and returns what the child has agreed to.
func (t *topics) subscribe(ctx context.Context, key string) wire.Object {
	current := t.open[key]
	if current != nil && current.closing.Load() {
		<-current.ended
	}
	if current == nil || isClosed(current.ended) {
		current = t.listen(key)
		t.open[key] = current
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	select {
	case <-current.acknowledged:
		return current.agreed
	case <-ctx.Done():
		return nil
	}
}

func (t *topics) listen(key string) *topic {
	filter := wire.Object{}.With("resourceSubscriptions", wire.Strings([]string{key}))
	if key == listsTopic {
		filter = allLists()
	}
	p := t.process
	ctx, stop := context.WithCancel(p.life)
	opened := &topic{id: wire.Int(p.lastID.Add(1)), stop: stop, acknowledged: make(chan struct{}), ended: make(chan struct{})}
	request := wire.Message{ID: opened.id, Method: wire.Listen, Params: discoverParams().WithObject("notifications", filter).Bytes()}
	var once sync.Once
	acknowledge := func(agreed wire.Object) {
		once.Do(func() {
			opened.agreed = agreed
			close(opened.acknowledged)
		})
	}
	go func() {
		defer stop()
		_ = p.send(ctx, request, receiver{receive: func(m wire.Message) error { // however it ends, the listeners are told
			if m.Method == wire.Acknowledged {
				acknowledge(wire.ObjectOf(m.Params).Object("notifications"))
			} else if isChangeNotification(m.Method) {
				p.sessions.notify(m)
			}
			return nil
		}})
		acknowledge(nil)
		close(opened.ended)
		if len(opened.agreed) > 0 && !opened.closing.Load() {
			p.sessions.endStreams()
		}
		t.whileChanging(func() {
			if t.open[key] == opened {
				delete(t.open, key)
			}
		})
		if key != listsTopic {
			t.renewLists()
		}
	}()
	return opened
}

func (t *topics) unsubscribe(key string) {
	current := t.open[key]
	if current == nil || isClosed(current.ended) || current.closing.Swap(true) {
		return
	}
	ctx, cancel := context.WithTimeout(t.process.life, cleanupTimeout)
	defer cancel()
	_ = t.process.write(ctx, cancellation(current.id)) // a process that does not read will be found hung
	time.AfterFunc(closeWait, current.stop)
}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
