//go:build unix

package direct

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// scripted answers each request with its body, byte for byte, and hangs up after one that ends in a full stop.
func scripted(t *testing.T) (send func(context.Context, string) (*http.Response, error), transport *Transport, dials *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	dials = new(atomic.Int64)
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			dials.Add(1)
			go func() {
				defer c.Close()
				in := bufio.NewReader(c)
				for r, err := http.ReadRequest(in); err == nil; r, err = http.ReadRequest(in) {
					answer, _ := io.ReadAll(r.Body)
					if fmt.Fprintf(c, "%s", answer); strings.HasSuffix(string(answer), ".") {
						return
					}
				}
			}()
		}
	}()
	transport = New(&http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: new(net.Dialer).DialContext, MaxIdleConnsPerHost: 4, IdleConnTimeout: time.Minute})
	t.Cleanup(transport.CloseIdleConnections)
	return func(ctx context.Context, answer string) (*http.Response, error) {
		r, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String(), strings.NewReader(answer))
		return transport.RoundTrip(r)
	}, transport, dials
}

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"

func TestAConnectionIsUsedAgainOnlyWhenItIsClean(t *testing.T) {
	for answer, wantDials := range map[string]int64{
		ok + "hi": 1,
		"HTTP/1.1 103 Early Hints\r\n\r\n" + ok + "hi":                              1,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n": 1,
		"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi":       2,
		ok + "hi" + ok + "no": 2,
		ok + "h.":             2,
	} {
		send, transport, dials := scripted(t)
		for _, answer := range []string{answer, ok + "hi"} {
			response, err := send(t.Context(), answer)
			if err != nil {
				t.Fatal(err)
			}
			body, err := io.ReadAll(response.Body)
			response.Body.Close()
			if err != nil || len(body) != 2 || body[0] != 'h' {
				t.Errorf("%q gave %q, %v", answer, body, err)
			}
			for body[1] == '.' && isQuiet(transport.idle.conns[0].Conn) {
				time.Sleep(time.Millisecond) // until the hang-up has come
			}
		}
		if dials.Load() != wantDials {
			t.Errorf("after %q there were %d connections, want %d", answer, dials.Load(), wantDials)
		}
	}
}

func TestAStreamEndsWithItsContextOrItsBody(t *testing.T) {
	send, transport, _ := scripted(t)
	cause := errors.New("enough")
	for _, byContext := range []bool{true, false} {
		ctx, cancel := context.WithCancelCause(t.Context())
		response, err := send(ctx, ok+"h")
		if err != nil {
			t.Fatal(err)
		}
		if byContext {
			go cancel(cause)
		} else {
			go response.Body.Close()
		}
		if _, err := io.ReadAll(response.Body); err == nil || errors.Is(err, cause) != byContext {
			t.Errorf("the read ended with %v", err)
		}
		response.Body.Close()
		cancel(nil)
	}
	if len(transport.idle.conns) > 0 {
		t.Error("a connection with half an answer in it was kept")
	}
}

func TestABrokenRequestIsNotSentAgain(t *testing.T) {
	send, _, dials := scripted(t)
	if _, err := send(t.Context(), "."); err == nil || dials.Load() != 1 {
		t.Errorf("got %v after %d connections", err, dials.Load())
	}
}
