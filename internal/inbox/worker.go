package inbox

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/inbox/source"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	leaseLasts = 15 * time.Second
	renewEvery = 5 * time.Second
	checkEvery = time.Second // the off switch, and a lease that another server holds
)

var errOff = errors.New("`postern off` has stopped it")

// worker runs one source for as long as this server holds its lease.
type worker struct {
	*Inbox
	name    string
	entry   *config.Source
	due     chan struct{} // there may be messages to deliver
	demands chan func()
	stop    context.CancelFunc
	done    chan struct{}

	bookmark []byte // as it is stored; only the goroutine that reads the source uses it

	mu     sync.Mutex
	status store.SourceStatus
}

func (in *Inbox) startWorker(ctx context.Context, name string, entry *config.Source) *worker {
	w := &worker{Inbox: in, name: name, entry: entry, due: make(chan struct{}, 1), demands: make(chan func(), 1), done: make(chan struct{})}
	ctx, w.stop = context.WithCancel(ctx)
	go func() {
		defer close(w.done)
		for ctx.Err() == nil {
			if err := w.runWhileLeased(ctx); err != nil && ctx.Err() == nil {
				w.parts.Log.Error("a source pauses, because the store failed", "source", name, "error", err)
				pause(ctx, renewEvery)
			}
			pause(ctx, checkEvery)
		}
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
		defer cancel()
		_ = w.parts.Store.ReleaseSource(leaving, name, w.parts.Holder) // or else it lapses
	}()
	return w
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

func (w *worker) lease(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseLasts-renewEvery)
	defer cancel()
	now := time.Now()
	return w.parts.Store.LeaseSource(ctx, w.name, w.parts.Holder, now, now.Add(leaseLasts))
}

// runWhileLeased takes the lease if it is free, and works until that is lost or the off switch is turned.
func (w *worker) runWhileLeased(ctx context.Context) error {
	if ready, err := w.inherit(ctx); !ready {
		return err
	}
	held, err := w.lease(ctx)
	if !held {
		return err
	}
	off, err := w.parts.Store.Off(ctx)
	if err != nil {
		return err
	}
	from, err := w.resume(ctx)
	if err != nil {
		return err
	}
	var work sync.WaitGroup
	defer work.Wait()
	leased, end := context.WithCancel(ctx)
	defer end()
	switch {
	case w.entry.Disabled:
		w.Report(source.Disabled, nil)
	case off:
		w.Report(source.Disabled, errOff)
	default:
		work.Go(func() { source.Run(leased, w.entry, w, w, from) })
		work.Go(func() { w.deliverAll(leased) })
	}
	var passedOn int64
	for renew, look := time.Tick(renewEvery), time.Tick(checkEvery); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-renew:
			if held, err := w.lease(ctx); !held {
				return err
			}
		case <-look:
			if now, err := w.parts.Store.Off(ctx); now != off || err != nil {
				return err
			}
			passedOn = w.passOnDemand(ctx, passedOn)
		}
	}
}

// passOnDemand has the source read if a server has asked for that since the last demand, whose number it returns.
func (w *worker) passOnDemand(ctx context.Context, last int64) int64 {
	ticket, done, err := w.parts.Store.DemandedReads(ctx, w.name)
	if err != nil || ticket <= max(done, last) {
		return last
	}
	select {
	case w.demands <- func() { _ = w.parts.Store.ConfirmRead(ctx, w.name, ticket) }: // or else the reply that asked waits for a person
		return ticket
	default:
		return last
	}
}

// Demands implements [source.Sink].
func (w *worker) Demands() <-chan func() { return w.demands }

// resume picks up from whichever server ran the source last.
func (w *worker) resume(ctx context.Context) (from source.Bookmark, err error) {
	rows, err := w.parts.Store.Sources(ctx)
	at := slices.IndexFunc(rows, func(row store.Source) bool { return row.Name == w.name })
	if at < 0 {
		return from, err
	}
	w.bookmark, w.status = rows[at].Bookmark, rows[at].Status
	_ = json.Unmarshal(w.bookmark, &from) // one that cannot be read starts afresh
	if was := w.status.Identity; was.Upstream == w.entry.Upstream || was.App == "" || was.App != w.entry.AppDigest {
		return from, nil
	}
	// The upstream has only been renamed, so the cursor holds.
	from.Origin = strings.Replace(from.Origin, w.status.Identity.Upstream, w.entry.Upstream, 1)
	return from, w.Take(ctx, source.Batch{Next: from})
}

// Ask implements [source.App].
func (w *worker) Ask(ctx context.Context, method string, params wire.Object, notified func(wire.Message)) ([]byte, error) {
	call := dispatch.Request{Upstream: w.entry.Upstream, Method: method, Arguments: params.Bytes(), Caller: callerOf(w.name)}
	if method == wire.CallTool {
		call.Tool, call.Arguments = params.String("name"), params.Get("arguments")
	}
	if notified != nil {
		call.Notify = func(method string, params json.RawMessage) { notified(wire.Message{Method: method, Params: params}) }
	}
	outcome := w.parts.Do(ctx, call)
	if outcome.Status == dispatch.Held { // its result would reach nobody
		_, _ = w.parts.Approvals.Undo(ctx, outcome.ApprovalID, approval.Approver{ID: call.Caller.ID})
		return nil, errors.New("a rule holds the source's own call for approval; except " + call.Caller.ID + " from it")
	}
	return outcome.Result, failureOf(outcome)
}

type sourceEvent struct {
	Source string `json:"source"`
	State  string `json:"state"`
	Error  string `json:"error,omitempty"`
	Was    string `json:"was,omitempty"` // its name before
}

// Report implements [source.Sink]. Each poll, read and reconnection is also a new chance for a failed delivery.
func (w *worker) Report(state string, trouble error) {
	before, after := w.setStatus(func(status *store.SourceStatus) {
		status.State, status.Error, status.Removed, status.Identity = state, textOf(trouble), time.Time{}, identityOf(w.entry)
		if trouble != nil && state != source.Disabled {
			status.LastError, status.LastErrorAt = status.Error, time.Now().Truncate(time.Minute)
		}
	})
	if state != source.Connecting {
		signal(w.due)
	}
	if before.State == after.State && before.Error == after.Error {
		return
	}
	if trouble != nil {
		w.parts.Log.Warn("source has trouble", "source", w.name, "state", state, "error", after.Error)
	} else {
		w.parts.Log.Info("source is "+state, "source", w.name)
	}
	if before.State != after.State {
		if err := w.parts.Audit.Append("source", sourceEvent{Source: w.name, State: state, Error: after.Error}); err != nil {
			w.parts.Log.Error("a source's change of state is missing from the audit log", "error", err)
		}
	}
}

func (w *worker) setStatus(change func(*store.SourceStatus)) (before, after store.SourceStatus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, after = w.status, w.status
	if change(&after); after == before {
		return before, after
	}
	ctx, cancel := context.WithTimeout(context.Background(), renewEvery)
	defer cancel()
	if err := w.parts.Store.SetSourceStatus(ctx, w.name, w.parts.Holder, after); err != nil {
		w.parts.Log.Error("a source's state could not be stored", "source", w.name, "error", err)
	} else {
		w.status = after
	}
	return before, after
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
