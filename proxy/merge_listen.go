package proxy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

const (
	firstReattach = 250 * time.Millisecond
	maxReattach   = time.Minute
	// Notices that come before the acknowledgement wait for it.
	maxEarlyNotices = 256
)

// mergedStream is one client's stream of all upstreams' notices.
type mergedStream struct {
	*merged
	wanted wire.Object // a 2026 client's filter

	mu       sync.Mutex
	open     bool
	early    []wire.Message
	accepted map[string][]string // the resources and tasks that upstreams agreed to tell of, by their key in the filter
}

// mergedStreams holds the open streams of /mcp, by caller.
type mergedStreams struct {
	mu   sync.Mutex
	open map[string]map[*mergedStream]bool
}

// add returns what to call once the stream has ended.
func (all *mergedStreams) add(s *mergedStream) (remove func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[string]map[*mergedStream]bool{}
	}
	if all.open[s.caller.ID] == nil {
		all.open[s.caller.ID] = map[*mergedStream]bool{}
	}
	all.open[s.caller.ID][s] = true
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if delete(all.open[s.caller.ID], s); len(all.open[s.caller.ID]) == 0 {
			delete(all.open, s.caller.ID)
		}
	}
}

// announceChanges tells a caller's clients to list again.
func (all *mergedStreams) announceChanges(caller string) {
	all.mu.Lock()
	streams := slices.Collect(maps.Keys(all.open[caller]))
	all.mu.Unlock()
	for _, s := range streams {
		s.mu.Lock()
		s.announceChanges()
		s.mu.Unlock()
	}
}

func (m *merged) listen(ctx context.Context) error {
	s := &mergedStream{merged: m, wanted: m.params.Object("notifications"), accepted: map[string][]string{}}
	defer m.p.streams.add(s)()
	for table := m.table; ctx.Err() == nil; table = m.p.table.Load() {
		s.follow(ctx, table)
	}
	return nil
}

// follow listens to a table's upstreams until it is replaced.
func (s *mergedStream) follow(ctx context.Context, table *routeTable) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	s.table = table
	uris := s.urisByOwner(ctx)
	tried := make(chan struct{}, len(table.routes))
	for _, of := range table.routes {
		running.Go(func() { s.stayAttached(ctx, table, of, uris[of], sync.OnceFunc(func() { tried <- struct{}{} })) })
	}
	patience, stop := context.WithTimeout(ctx, mergeTimeout)
	defer stop()
	for range table.routes {
		select {
		case <-tried:
		case <-patience.Done():
		}
	}
	s.begin()
	select {
	case <-table.replaced:
	case <-ctx.Done():
	}
}

func (s *mergedStream) urisByOwner(ctx context.Context) map[*route][]string {
	wanted := wire.Texts(s.wanted.Get(subscribedResources))
	if len(wanted) > 0 {
		s.refresh(ctx, []*catalog.Kind{catalog.Resources, catalog.Templates})
	}
	uris := map[*route][]string{}
	for _, uri := range wanted {
		if owner := s.soleOwner(catalog.Resources, uri); owner != nil {
			uris[owner] = append(uris[owner], uri)
		}
	}
	return uris
}

// begin opens the client's stream. Once it is open, the upstreams have been replaced.
func (s *mergedStream) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open {
		s.announceChanges()
		return
	}
	s.open = true
	s.to.Streaming()
	if s.modern() {
		flags := slices.Collect(maps.Values(wire.ListChanges))
		agreed := s.wanted.WithoutFunc(func(flag []byte) bool {
			return !slices.Contains(flags, string(flag)) || !s.wanted.True(string(flag))
		})
		for key, names := range s.accepted {
			agreed = agreed.With(key, wire.Strings(names))
		}
		s.send(s.notice(wire.Acknowledged, wire.Object{}.With("notifications", agreed.Bytes())))
	}
	for _, m := range s.early {
		s.send(m)
	}
	s.early, s.accepted = nil, nil
}

func (s *mergedStream) notice(method string, params wire.Object) wire.Message {
	return wire.Message{Method: method, Params: wire.WithMeta(params, wire.MetaSubscription, s.message.ID).Bytes()}
}

func (s *mergedStream) announceChanges() {
	for method, flag := range wire.ListChanges {
		if !s.modern() || s.wanted.True(flag) {
			s.send(s.notice(method, nil))
		}
	}
}

func (s *mergedStream) send(m wire.Message) {
	if s.open {
		_ = s.to.Receive(m) // a client that is gone also ends the context
	} else if len(s.early) < maxEarlyNotices {
		s.early = append(s.early, m)
	}
}

// stayAttached listens to one upstream, and again whenever it comes back.
func (s *mergedStream) stayAttached(ctx context.Context, table *routeTable, of *route, uris []string, tried func()) {
	part := *s.request
	if s.modern() {
		filter := s.wanted.Without(subscribedResources)
		if len(uris) > 0 {
			filter = filter.With(subscribedResources, wire.Strings(uris))
		}
		part.setParams(s.params.With("notifications", filter.Bytes()))
	}
	for wait, again := firstReattach, false; ; wait, again = min(2*wait, maxReattach), true {
		began := time.Now()
		a := &attachment{stream: s, tried: tried, again: again}
		err := s.p.forward(ctx, table, of, &part, a)
		tried()
		if errors.Is(err, upstream.ErrNoStream) || a.declined {
			if again {
				a.attached()
			}
			return
		}
		if time.Since(began) > maxReattach {
			wait = firstReattach
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// attachment receives one upstream's part of the stream.
type attachment struct {
	stream   *mergedStream
	tried    func()
	again    bool // the upstream has been away
	once     sync.Once
	agreed   bool // it has something to tell
	declined bool // asking again would not help
}

func (a *attachment) Session(string) {}

func (a *attachment) Streaming() {
	if !a.stream.modern() {
		a.attached()
	}
}

// attached tells a client that may have listed without this upstream to list again.
func (a *attachment) attached() {
	a.once.Do(func() {
		a.stream.mu.Lock()
		defer a.stream.mu.Unlock()
		if a.again || a.stream.open {
			a.stream.announceChanges()
		}
		a.tried()
	})
}

func (a *attachment) Receive(m wire.Message) error {
	s := a.stream
	if wire.IsResponse(m) {
		a.declined = wire.Code(m) == wire.CodeMethodNotFound || m.Result != nil && !a.agreed
		return nil
	}
	if m.Method == wire.Acknowledged {
		defer a.attached()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.Method != wire.Acknowledged {
		s.send(m)
		return nil
	}
	agreed := wire.ObjectOf(m.Params).Object("notifications")
	a.agreed = len(agreed) > 0
	for _, key := range []string{subscribedResources, subscribedTasks} {
		if names := wire.Texts(agreed.Get(key)); !s.open && len(names) > 0 {
			s.accepted[key] = append(s.accepted[key], names...)
		}
	}
	return nil
}
