package ledger

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// change alters stored tallies. Unless it says to save, it has left their charges as they were.
type change func([]tally, time.Time) (save bool, err error)

// batches lets the calls that queue for the same counters share one transaction.
type batches struct {
	mu     sync.Mutex
	queues map[string]*batchQueue
}

// batchQueue runs the batches of one set of counters, one at a time.
type batchQueue struct {
	running sync.Mutex
	next    *batch // still open to join
	leaders int    // the batches that are running or waiting
}

type batch struct {
	changes []change
	done    chan struct{} // closed once the fields below are set
	errs    []error       // of each change
	err     error         // of the transaction
}

// update lets a change alter the stored tallies of claims. No other comes between.
func (l *Ledger) update(ctx context.Context, claims []claim, own change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var key []byte
	for i := range claims {
		key = append(key, claims[i].id[:]...)
	}
	return l.batches.join(string(key), own, func(all change) error {
		// The first caller's hanging up must not fail the others.
		return l.transact(context.WithoutCancel(ctx), claims, all)
	})
}

// join adds a change to the open batch. Whoever opens a batch runs it for all.
func (s *batches) join(key string, own change, transact func(change) error) error {
	s.mu.Lock()
	if s.queues == nil {
		s.queues = map[string]*batchQueue{}
	}
	queue := s.queues[key]
	if queue == nil {
		queue = new(batchQueue)
		s.queues[key] = queue
	}
	if queue.next == nil {
		queue.next = &batch{done: make(chan struct{})}
		queue.leaders++
	}
	b, at := queue.next, len(queue.next.changes)
	b.changes = append(b.changes, own)
	s.mu.Unlock()

	if at == 0 {
		s.lead(key, queue, b, transact)
	}
	if <-b.done; b.err != nil {
		return b.err
	}
	return b.errs[at]
}

func (s *batches) lead(key string, queue *batchQueue, b *batch, transact func(change) error) {
	queue.running.Lock()
	defer queue.running.Unlock()
	// Calls that are ready to run get to join.
	runtime.Gosched()
	s.mu.Lock()
	queue.next = nil
	s.mu.Unlock()

	b.errs = make([]error, len(b.changes))
	b.err = transact(func(tallies []tally, now time.Time) (saveAny bool, _ error) {
		for i, apply := range b.changes {
			var save bool
			save, b.errs[i] = apply(tallies, now)
			saveAny = saveAny || save
		}
		return saveAny, nil
	})
	close(b.done)

	s.mu.Lock()
	defer s.mu.Unlock()
	if queue.leaders--; queue.leaders == 0 {
		delete(s.queues, key)
	}
}
