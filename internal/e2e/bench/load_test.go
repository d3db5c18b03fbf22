package bench

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	rounds      = 9
	roundLength = 250 * time.Millisecond
)

// target is a proxy, and the request that it is sent over and over.
type target struct {
	process
	tls     *tls.Config
	request []byte
	atLeast int // bytes in a right answer
}

func requestOf(addr, method, params string, headers ...string) []byte {
	body := `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
	request := "POST /mcp HTTP/1.1\r\nHost: " + addr + "\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
	for _, header := range headers {
		request += header + "\r\n"
	}
	return fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", request, len(body), body)
}

// connection costs as little as it can, since it shares the cores with what it measures.
type connection struct {
	net.Conn
	in   *bufio.Reader
	head [64]byte
	sink []byte // takes the rest of an answer, undecoded
}

func (t *target) dial(b *testing.B) *connection {
	conn, err := net.Dial("tcp", t.addr)
	if err != nil {
		b.Fatal(err)
	}
	if t.tls != nil {
		conn = tls.Client(conn, t.tls)
	}
	b.Cleanup(func() { conn.Close() })
	return &connection{Conn: conn, in: bufio.NewReader(conn), sink: make([]byte, min(t.atLeast, 256<<10))}
}

func (c *connection) send(request []byte) (*http.Response, error) {
	if _, err := c.Write(request); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.in, nil)
}

func (c *connection) call(t *target) error {
	response, err := c.send(t.request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	n, _ := io.ReadFull(response.Body, c.head[:])
	var rest int
	for read := 0; err == nil; rest += read {
		read, err = response.Body.Read(c.sink)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err == nil && (response.StatusCode != http.StatusOK || n+rest < t.atLeast || bytes.Contains(c.head[:n], []byte(`"error"`))) {
		err = fmt.Errorf("a wrong answer: %s, %d bytes, %s", response.Status, n+rest, c.head[:n])
	}
	return err
}

// stretch is what one turn under load showed. Times are in µs, and those of the CPU for one call.
type stretch struct {
	perSecond, p50, p99 float64
	cpu, loadCPU        float64 // of the proxy, and of the clients and the app
}

// round has one stretch of each target.
type round map[*target]stretch

func (t *target) run(b *testing.B, connections []*connection) stretch {
	var workers sync.WaitGroup
	took := make([][]time.Duration, len(connections))
	cpuBefore, loadBefore, began := cpuSeconds(t.pid), cpuSeconds(os.Getpid()), time.Now()
	for i, c := range connections {
		workers.Go(func() {
			for now := time.Now(); now.Sub(began) < roundLength || took[i] == nil; {
				if err := c.call(t); err != nil {
					b.Error(err)
					return
				}
				before := now
				now = time.Now()
				took[i] = append(took[i], now.Sub(before))
			}
		})
	}
	workers.Wait()
	elapsed, all := time.Since(began), slices.Sorted(slices.Values(slices.Concat(took...)))
	if b.Failed() {
		b.FailNow()
	}
	return stretch{
		perSecond: float64(len(all)) / elapsed.Seconds(),
		p50:       float64(all[len(all)/2].Microseconds()),
		p99:       float64(all[len(all)*99/100].Microseconds()),
		cpu:       (cpuSeconds(t.pid) - cpuBefore) * 1e6 / float64(len(all)),
		loadCPU:   (cpuSeconds(os.Getpid()) - loadBefore) * 1e6 / float64(len(all)),
	}
}

// interleave loads the targets in turn, after a round that warms them up. It
// returns a function that gives the median of a figure over the rounds.
func interleave(b *testing.B, connections int, targets ...*target) func(figure func(round) float64) float64 {
	targets = slices.DeleteFunc(targets, func(t *target) bool { return t == nil })
	pools := make([][]*connection, len(targets))
	for i, t := range targets {
		for range connections {
			pools[i] = append(pools[i], t.dial(b))
		}
	}
	results := make([]round, 1+rounds)
	for r := range results {
		results[r] = round{}
		for i, t := range targets {
			results[r][t] = t.run(b, pools[i])
		}
	}
	b.ReportMetric(0, "ns/op")
	return func(figure func(round) float64) float64 {
		var figures []float64
		for _, result := range results[1:] {
			figures = append(figures, figure(result))
		}
		slices.Sort(figures)
		return figures[len(figures)/2]
	}
}
