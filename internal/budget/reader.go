package budget

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/bits"
	"sync"
)

const (
	firstBuffer = 2 << 10
	// maxRead bounds what is read beyond the end of a message.
	maxRead = 256 << 10
	// Buffers of a power of two bytes, up to so many bits, are used again.
	maxPooledBits = 22
)

func costOf(length int) int64 { return answerCopies * int64(length) }

var buffers [maxPooledBits + 1]sync.Pool

func newBuffer(capacity int) []byte {
	if n := bits.Len(uint(capacity - 1)); n <= maxPooledBits && capacity == 1<<n {
		if buffer, ok := buffers[n].Get().(*[]byte); ok {
			return (*buffer)[:0]
		}
	}
	return make([]byte, 0, capacity)
}

func recycle(buffer []byte) {
	if n := bits.Len(uint(cap(buffer) - 1)); n <= maxPooledBits && cap(buffer) == 1<<n {
		pooled := buffer
		buffers[n].Put(&pooled)
	}
}

// Reader buffers a stream of answers, and reads on only while its account has room.
type Reader struct {
	// Account, if set, returns the account to charge for each large message, in place of the context's.
	Account func() *Account

	ctx    context.Context
	source io.Reader
	limit  int
	buffer []byte
	start  int // of what is unread in buffer
	lease  Lease
	err    error
}

// NewReader buffers at most limit bytes, and charges the account of ctx. The caller closes it.
func NewReader(ctx context.Context, source io.Reader, limit int) *Reader {
	return &Reader{ctx: ctx, source: source, limit: limit}
}

// Buffered returns what has been read and not yet taken. The caller may change it, until the next call of a method.
func (r *Reader) Buffered() []byte { return r.buffer[r.start:] }

// Fill reads more, or says why it cannot.
func (r *Reader) Fill() error {
	unread := len(r.Buffered())
	if r.err != nil {
		return r.err
	}
	if len(r.buffer) == cap(r.buffer) {
		switch {
		case unread >= r.limit:
			return ErrTooLarge
		case unread < cap(r.buffer)/2 || cap(r.buffer) >= r.limit:
			r.buffer, r.start = r.buffer[:copy(r.buffer, r.Buffered())], 0
		default:
			if r.err = r.resize(r.nextSize(2 * cap(r.buffer))); r.err != nil {
				return r.err
			}
		}
	}
	var n int
	n, r.err = r.source.Read(r.buffer[len(r.buffer):min(cap(r.buffer), len(r.buffer)+maxRead)])
	if r.buffer = r.buffer[:len(r.buffer)+n]; n > 0 {
		return nil
	}
	return r.err
}

// nextSize is the power of two that has room for size, unless that is near the limit.
func (r *Reader) nextSize(size int) int {
	if size = 1 << bits.Len(uint(max(size, firstBuffer)-1)); size > r.limit-r.limit/8 {
		return r.limit
	}
	return size
}

func (r *Reader) resize(capacity int) error {
	if r.lease.cost == 0 && capacity > uncounted {
		if r.lease.account = From(r.ctx); r.Account != nil {
			r.lease.account = r.Account()
		}
	}
	if r.lease.account != nil && capacity > uncounted {
		if err := r.lease.account.answers.grow(r.ctx, costOf(capacity)-r.lease.cost, nil); err != nil {
			return err
		}
		r.lease.cost = costOf(capacity)
	}
	old := r.buffer
	r.buffer, r.start = append(newBuffer(capacity), r.Buffered()...), 0
	recycle(old)
	return nil
}

// Discard drops the first n buffered bytes.
func (r *Reader) Discard(n int) {
	if r.start += n; r.start < len(r.buffer) {
		return
	}
	if r.buffer, r.start = r.buffer[:0], 0; cap(r.buffer) > uncounted {
		r.Close()
	}
}

// Take makes a message, which lies in the first n buffered bytes, the caller's own, and drops those bytes.
func (r *Reader) Take(message []byte, n int) ([]byte, Lease) {
	if len(message) <= uncounted {
		defer r.Discard(n)
		return bytes.Clone(message), Lease{}
	}
	lease := r.lease
	lease.buffer = r.buffer
	r.buffer, r.start, r.lease = bytes.Clone(r.Buffered()[n:]), 0, Lease{}
	return message[:len(message):len(message)], lease
}

// Line takes the next line. The last needs no line end.
func (r *Reader) Line() ([]byte, Lease, error) {
	for searched := 0; ; {
		end := bytes.IndexByte(r.Buffered()[searched:], '\n') + 1
		if end > 0 {
			end += searched
		} else if searched = len(r.Buffered()); searched > 0 && errors.Is(r.err, io.EOF) {
			end = searched
		}
		if end > 0 {
			line, lease := r.Take(r.Buffered()[:end], end)
			return line, lease, nil
		}
		if err := r.Fill(); err != nil && (searched == 0 || !errors.Is(err, io.EOF)) {
			return nil, Lease{}, err
		}
	}
}

// Close frees the buffer.
func (r *Reader) Close() {
	recycle(r.buffer)
	r.lease.Release()
	r.buffer, r.start, r.lease = nil, 0, Lease{}
}

// ReadAnswer reads a whole body of at most limit bytes, whose length is known or -1.
// It waits its turn for memory, which the account of ctx then keeps.
func ReadAnswer(ctx context.Context, body io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, ErrTooLarge
	}
	// One byte more, so that the body is read to its end and its connection is free.
	r := NewReader(ctx, body, limit+1)
	defer r.Close()
	var err error
	if length >= 1<<maxPooledBits {
		err = r.resize(int(length) + 1)
	} else if length >= 0 {
		err = r.resize(r.nextSize(int(length) + 1))
	}
	for err == nil {
		err = r.Fill()
	}
	if len(r.Buffered()) > limit {
		return nil, ErrTooLarge
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	data, lease := r.Take(r.Buffered(), len(r.Buffered()))
	lease.Keep()
	return data, nil
}
