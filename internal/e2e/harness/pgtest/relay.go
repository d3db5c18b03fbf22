package pgtest

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

// Relay is the network between a client and a [Cluster].
type Relay struct {
	URL string
	// Silent drops all that is sent, without closing anything, as a broken network does.
	Silent atomic.Bool
	// Sent counts the client's writes, and so its round trips.
	Sent atomic.Int64
}

// Relay returns another way to the database at url, until the test ends.
func (c *Cluster) Relay(t testing.TB, url string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	r := &Relay{URL: strings.Replace(url, c.Addr, listener.Addr().String(), 1)}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", c.Addr)
			if err != nil {
				client.Close()
				continue
			}
			go r.pass(client, server, &r.Sent)
			go r.pass(server, client, new(atomic.Int64))
		}
	}()
	return r
}

func (r *Relay) pass(from, to net.Conn, count *atomic.Int64) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err == nil && !r.Silent.Load() {
			count.Add(1)
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
