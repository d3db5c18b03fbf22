package budget

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const mebibyte = 1 << 20

func wantNothingCharged(t *testing.T, b *Budget) {
	t.Helper()
	if used := b.Used(); used != 0 {
		t.Errorf("%d bytes are still charged", used)
	}
}

func TestOneCallersRequestsLeaveRoomForAnothers(t *testing.T) {
	for length, want := range map[int64]int{100: 1016, 1e6: 12, 4e6: 3, 100e6: 1} {
		b := New(256 * mebibyte)
		var admitted []*Account
		for a := b.Open("greedy"); a.Admit(length); a = b.Open("greedy") {
			admitted = append(admitted, a)
		}
		if small := b.Open("greedy"); length > uncounted {
			if admitted = append(admitted, small); !small.Admit(100) {
				t.Errorf("requests of %d bytes leave their caller no room for a small one", length)
			}
			want++
		}
		other := b.Open("other")
		if ok := other.Admit(4e6); len(admitted) != want || !ok {
			t.Errorf("%d requests of %d bytes were admitted, and another caller's: %v", len(admitted), length, ok)
		}
		for _, a := range append(admitted, other) {
			a.Close(false)
		}
		wantNothingCharged(t, b)
	}
}

// slowly gives a little at a time, so that many answers are half read at once.
type slowly struct{ io.Reader }

func (s slowly) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return s.Reader.Read(p)
}

func TestAnswersTakeTurnsAndAllArrive(t *testing.T) {
	answer := bytes.Repeat([]byte("0123456789"), 300_000)
	for _, length := range []int64{int64(len(answer)), -1} {
		synctest.Test(t, func(t *testing.T) {
			b := New(64 * mebibyte)
			var calls sync.WaitGroup
			for i := range 40 {
				calls.Go(func() {
					a := b.Open(string(rune('a' + i%3)))
					defer a.Close(true)
					got, err := ReadAnswer(With(t.Context(), a), slowly{bytes.NewReader(answer)}, length, 16*mebibyte)
					a.Reuse(got)
					if used := b.Used(); used > b.answers.size+costOf(4*mebibyte) {
						t.Errorf("%d bytes are in use", used)
					}
					if time.Sleep(time.Second); err != nil || !bytes.Equal(got, answer) {
						t.Errorf("an answer has %d bytes, or others: %v", len(got), err)
					}
				})
			}
			calls.Wait()
			wantNothingCharged(t, b)
		})
	}
}

// hold starts answers that nobody takes, and returns their accounts and how many have got their memory.
func hold(ctx context.Context, b *Budget, caller string, count int, cost int64) (accounts []*Account, granted *atomic.Int64) {
	granted = new(atomic.Int64)
	for range count {
		a := b.Open(caller)
		accounts = append(accounts, a)
		go func() {
			if Build(With(ctx, a), cost) == nil {
				granted.Add(1)
			}
		}()
		synctest.Wait()
	}
	return accounts, granted
}

func TestAnswersThatAreNotTakenAreBoundedAndYieldToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(256 * mebibyte)
		greedy, granted := hold(t.Context(), b, "greedy", 50, 16*mebibyte)
		if time.Sleep(time.Hour); granted.Load() != 3+maxOverdrafts || greedy[0].Yield() {
			t.Fatalf("%d answers have memory, or one gives way to its own caller", granted.Load())
		}
		modest, served := hold(t.Context(), b, "modest", 1, 20*mebibyte)
		if served.Load() != 1 || modest[0].Yield() {
			t.Fatal("another caller has to wait, or to give way to one who has more")
		}
		_, served = hold(t.Context(), b, "third", 1, 48*mebibyte)
		if served.Load() != 0 || !greedy[3].Yield() {
			t.Fatal("the greedy caller need not give way")
		}
		greedy[3].Close(false)
		if time.Sleep(overdraftTime); served.Load() != 1 {
			t.Error("the overdraft did not go to the caller who has least")
		}
	})
}

func TestAStalledCallerCannotHoldUpASharedConnectionAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(32 * mebibyte)
		unread, _ := hold(t.Context(), b, "stalled", 1, 30*mebibyte)
		move := func(caller string) error {
			a := b.Open(caller)
			defer a.Close(false)
			return Lease{buffer: make([]byte, 5*mebibyte)}.MoveTo(With(t.Context(), a), func() bool { return true })
		}
		moved := make(chan error)
		go func() { moved <- move("stalled") }()
		if synctest.Wait(); !unread[0].Yield() {
			t.Fatal("it need not give way")
		}
		if err := move("stalled"); !errors.Is(err, ErrUnread) {
			t.Errorf("its next answer gave %v", err)
		}
		unread[0].Close(false)
		if err := errors.Join(<-moved, move("other")); err != nil {
			t.Error(err)
		}
		wantNothingCharged(t, b)
	})
}

func TestLargeMessagesAreDecodedOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(256 * mebibyte)
		for length, want := range map[int]time.Duration{4e6: 8 * time.Second, 20e3: time.Second} {
			began := time.Now()
			var calls sync.WaitGroup
			for range 8 {
				calls.Go(func() {
					_, _ = Decode(With(t.Context(), b.Open("ann")), length, func() (any, error) { time.Sleep(time.Second); return nil, nil })
				})
			}
			if calls.Wait(); time.Since(began) != want {
				t.Errorf("eight of %d bytes took %s", length, time.Since(began))
			}
		}
		wantNothingCharged(t, b)
	})
}

func TestAnAnswerOverTheLimitIsRefused(t *testing.T) {
	const limit = 100_000
	for _, size := range []int{0, 1, uncounted + 1, limit, limit + 1, 10 * limit} {
		for _, length := range []int64{int64(size), -1} {
			b := New(32 * mebibyte)
			a := b.Open("ann")
			got, err := ReadAnswer(With(t.Context(), a), bytes.NewReader(make([]byte, size)), length, limit)
			if size <= limit && (err != nil || len(got) != size) || size > limit && !errors.Is(err, ErrTooLarge) {
				t.Errorf("%d bytes, announced as %d, gave %d and %v", size, length, len(got), err)
			}
			a.Close(false)
			wantNothingCharged(t, b)
		}
	}
}

func TestLinesStayWholeWhileMoreAreRead(t *testing.T) {
	want := []string{"a\n", strings.Repeat("b", 100_000) + "\n", "\n", strings.Repeat("c", 3000) + "\n", strings.Repeat("d", 300_000) + "\n", "last"}
	for _, cut := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.DataErrReader} {
		r := NewReader(t.Context(), cut(strings.NewReader(strings.Join(want, ""))), mebibyte)
		var got [][]byte
		for line, _, err := r.Line(); err == nil; line, _, err = r.Line() {
			got = append(got, line)
		}
		if string(bytes.Join(got, []byte("|"))) != strings.Join(want, "|") {
			t.Errorf("%d lines differ from those that were sent", len(got))
		}
	}
}

func TestOnlyTheBufferOfADeliveredResponseIsUsedAgain(t *testing.T) {
	b := New(256 * mebibyte)
	read := func(a *Account, c string) []byte {
		got, err := ReadAnswer(With(t.Context(), a), strings.NewReader(strings.Repeat(c, 50_000)), 50_000, mebibyte)
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	delivered, cutOff := b.Open("ann"), b.Open("ann")
	handshake, unsent := read(delivered, "h"), read(cutOff, "h")
	delivered.Reuse(read(delivered, "r")[20:])
	cutOff.Reuse(unsent)
	delivered.Close(true)
	cutOff.Close(false)
	for range 8 {
		read(b.Open("bob"), "x")
	}
	if bytes.Contains(handshake, []byte("x")) || bytes.Contains(unsent, []byte("x")) {
		t.Error("another caller's answer was read into a buffer that is in use")
	}
}

func TestTheMachinesMemoryOrTheCgroups(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		assumedMemory: {"proc/meminfo": ""},
		1 << 30:       {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"},
		500:           {"proc/self/cgroup": "0::/system.slice/postern.service\n", "sys/fs/cgroup/system.slice/memory.max": "500\n"},
		600:           {"proc/self/cgroup": "5:cpu:/a\n4:memory:/docker/a\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "600\n"},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:        1048576 kB\nMemFree: 1 kB\n")}}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := available(root); got != want {
			t.Errorf("%v gave %d", files, got)
		}
	}
}

func TestAnAnswerFromASharedStreamDoesNotWaitForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(32 * mebibyte)
		ctx, cancel := context.WithTimeout(t.Context(), overdraftTime/2)
		defer cancel()
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() {
				a := b.Open("ann")
				defer a.Close(false)
				stream := NewReader(ctx, slowly{bytes.NewReader(make([]byte, 3*mebibyte))}, 16*mebibyte)
				stream.Account = a.Sibling
				defer stream.Close()
				_, list, err := stream.Line()
				if err := errors.Join(err, list.MoveTo(With(ctx, a), nil), Build(With(ctx, a), 12*mebibyte)); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		wantNothingCharged(t, b)
	})
}
