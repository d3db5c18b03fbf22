package budget

import (
	"slices"
	"sync"
	"unsafe"
)

// Account is the memory of one request and its answers. A nil Account has no limit.
type Account struct {
	budget           *Budget
	request, answers holding

	mu       sync.Mutex
	kept     []Lease
	closed   bool
	reusable []byte // the buffer that the response lies in
}

// Caller says whose account it is.
func (a *Account) Caller() string {
	if a == nil {
		return ""
	}
	return a.answers.caller
}

// Admit reports whether there is room for a request of this length. It is called again if the request grows.
func (a *Account) Admit(length int64) bool {
	p := a.request.pool
	cost := requestOverhead + requestCopies*length
	p.mu.Lock()
	defer p.mu.Unlock()
	more := cost - a.request.bytes
	room := more
	if length > uncounted { // it must leave its caller room for small ones, such as its cancellation
		room = 2*more + p.size/64
	}
	admitted := a.growRequest(more, room)
	if !admitted {
		p.giveBack(&a.request, a.request.bytes) // at once, or requests that grow together could all be refused
	}
	return admitted
}

// Carry reports whether there is room for bytes that the request keeps to its end, such as what policy has looked up.
func (a *Account) Carry(length int) bool {
	if a == nil || length <= uncounted {
		return true
	}
	p := a.request.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	return a.growRequest(int64(length), 2*int64(length)+p.size/64)
}

// growRequest takes more bytes if there is so much room. A request may last for hours, so only one that could hardly ever fit may overdraw.
func (a *Account) growRequest(more, room int64) bool {
	p := a.request.pool
	return (a.request.bytes+more > p.size/4 || p.fits(&a.request, room)) && p.take(&a.request, more)
}

// Sibling returns a new account of the same caller, for a message that does not last as long as this request, or is not known to be its own.
func (a *Account) Sibling() *Account {
	if a == nil {
		return nil
	}
	return a.budget.Open(a.Caller())
}

// Yield reports whether the account must give up an answer that its client is slow to
// take, since another caller waits for it. That caller has less, or waits behind this one.
func (a *Account) Yield() bool {
	p, caller := a.answers.pool, a.Caller()
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := a.answers.bytes > 0 && slices.ContainsFunc(p.waiting, func(w *waiter) bool {
		if w.caller == caller {
			return w.holdsUpOthers != nil && w.holdsUpOthers()
		}
		return p.heldBy(w.caller) < p.heldBy(caller)
	})
	if wanted {
		p.noteStalled(caller)
	}
	return wanted
}

// Reuse says that nothing will keep any part of a response once it has been written to the client.
func (a *Account) Reuse(response []byte) {
	if a == nil || len(response) <= uncounted {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, lease := range a.kept {
		offset := uintptr(unsafe.Pointer(&response[0])) - uintptr(unsafe.Pointer(unsafe.SliceData(lease.buffer)))
		if offset < uintptr(len(lease.buffer)) {
			a.reusable = lease.buffer
		}
	}
}

// keep frees a lease when the account closes, or now if it has.
func (a *Account) keep(lease Lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		lease.Release()
	} else {
		a.kept = append(a.kept, lease)
	}
}

// Close frees the request and the answers that were kept. Delivered says that
// the response has been written whole, so that the server no longer reads it.
func (a *Account) Close(delivered bool) {
	if a == nil {
		return
	}
	a.mu.Lock()
	kept, reusable := a.kept, a.reusable
	a.kept, a.reusable, a.closed = nil, nil, true
	a.mu.Unlock()
	if delivered {
		recycle(reusable)
	}
	for _, lease := range kept {
		lease.Release()
	}
	a.request.shrink(a.request.bytes)
}
