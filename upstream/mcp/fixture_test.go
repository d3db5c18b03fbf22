package mcp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/upstream/mcp/internal/stdio"
)

// fixture is an upstream with its app, joined by pipes so that it runs on synctest's clock.
type fixture struct {
	*app
	t         *testing.T
	logged    logBuffer
	network   atomic.Pointer[network] // nil while an HTTP app is down
	starts    atomic.Int64            // of a child
	realStdin bool                    // the child gets a pipe of the system's, which can tell whether it has been read
	kill      atomic.Value            // a func() that ends the running child
}

// inBubble runs a subtest on a fake clock. It fails if a goroutine outlives the upstream.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Hour) }) // for timers that are still running
			test(t)
		})
	})
}

func newFixture(t *testing.T, options *Options) *fixture {
	f := &fixture{t: t}
	options.Log = slog.New(slog.NewTextHandler(&f.logged, nil))
	options.Mask = strings.NewReplacer("hunter2", "***").Replace
	t.Cleanup(func() {
		f.Close()
		f.serve(nil)
	})
	return f
}

func overHTTP(t *testing.T, handler http.Handler, options Options) *fixture {
	f := newFixture(t, &options)
	if options.Locate == nil {
		options.URL = "http://app.test/mcp"
	}
	made, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	f.app = made.(*app)
	f.sse.client.http.Transport = &http.Transport{DialContext: f.dial, DisableKeepAlives: true, DisableCompression: true}
	f.serve(handler)
	return f
}

// serve restarts an HTTP app with another handler, or stops it for nil.
func (f *fixture) serve(handler http.Handler) {
	if old := f.network.Swap(nil); old != nil {
		old.server.Close()
	}
	if handler != nil {
		n := &network{server: &http.Server{Handler: handler}, conns: make(chan net.Conn), closed: make(chan struct{})}
		go n.server.Serve(n) //nolint:errcheck // it ends with Close
		f.network.Store(n)
	}
	synctest.Wait()
}

func (f *fixture) dial(context.Context, string, string) (net.Conn, error) {
	if n := f.network.Load(); n != nil {
		ours, theirs := net.Pipe()
		select {
		case n.conns <- theirs:
			return ours, nil
		case <-n.closed:
		}
	}
	return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
}

// network is a net.Listener in memory.
type network struct {
	server *http.Server
	conns  chan net.Conn
	closed chan struct{}
}

func (n *network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.conns:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

func (n *network) Close() error { close(n.closed); return nil }
func (*network) Addr() net.Addr { return &net.TCPAddr{} }

// program is a child's main function. Its context ends when it is killed.
type program func(ctx context.Context, stdin io.ReadCloser, stdout io.WriteCloser)

func overStdio(t *testing.T, main program, options Options) *fixture {
	f := newFixture(t, &options)
	options.Command = []string{"replaced below"}
	made, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	f.app = made.(*app)
	f.transport.(*stdioTransport).start = func() (*stdio.Process, error) {
		f.starts.Add(1)
		var stdin io.ReadCloser
		var in io.WriteCloser
		if stdin, in = io.Pipe(); f.realStdin {
			stdin, in, _ = os.Pipe()
		}
		out, stdout := io.Pipe()
		ctx, cancel := context.WithCancel(context.Background())
		kill := func() {
			in.Close()
			stdin.Close()
			stdout.Close()
			cancel()
		}
		f.kill.Store(kill)
		go func() {
			defer kill()
			main(ctx, stdin, stdout)
		}()
		return &stdio.Process{In: in, Out: out, Stop: func() error {
			kill()
			return errors.New("its process ended")
		}}, nil
	}
	return f
}

// restartChild kills the child, and waits until another has started.
func (f *fixture) restartChild() {
	f.kill.Load().(func())()
	time.Sleep(2 * time.Second)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%s is missing from: %s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, found := range unwanted {
		if strings.Contains(text, found) {
			t.Errorf("%s is in: %s", found, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
