package serve_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// The server waits ten seconds for a client, so the three slow ones share that time.
func TestSlowClientsAreDroppedAndSlowCallsAreNot(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	slow := addSlowTool(t, app)
	s := harness.Start(t, harness.Options{Config: app.Config()})
	slow.start(t, s.Connect(harness.Client{}))

	head := "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n" + bearer(harness.Password) + "\r\n"
	clients := map[string]net.Conn{}
	for name, sent := range map[string]string{"silent": "", "half a header": head, "half a body": head + "Content-Length: 500\r\n\r\n{"} {
		conn, err := net.Dial("tcp", s.Addr)
		if err == nil {
			defer conn.Close()
			_, err = io.WriteString(conn, sent)
		}
		if err != nil {
			t.Fatal(err)
		}
		clients[name] = conn
	}
	wantStatus(t, echo(s), http.StatusOK, "hello")

	for name, conn := range clients {
		_ = conn.SetReadDeadline(time.Now().Add(harness.Patience))
		answer, err := io.ReadAll(conn)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: still connected", name)
		}
		if name == "half a body" && !strings.HasPrefix(string(answer), "HTTP/1.1 408") {
			t.Errorf("%s: got %q, want 408", name, answer)
		}
	}
	slow.finish(t)
	wantCalls(t, app, "slow", "echo")
}

func TestBadRequestsReachNobody(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := harness.Start(t, harness.Options{Config: app.Config() + "limits: {request_bytes: 8KiB}"})
	sized := func(n int) string { return callBody("write", `{"a":"`+strings.Repeat("x", n)+`"}`) }
	for _, bad := range []struct {
		body   string
		status int
	}{
		{sized(8 << 10), http.StatusRequestEntityTooLarge},
		{callBody("write", `{"a":`+strings.Repeat("[", 100)+strings.Repeat("]", 100)+`}`), http.StatusBadRequest},
		{"[" + sized(1) + "]", http.StatusBadRequest},
		{callBody("write", `{"a":1,"a":2}`), http.StatusBadRequest},
		{sized(1)[:40], http.StatusBadRequest},
		{"", http.StatusBadRequest},
	} {
		wantStatus(t, s.Post("/mcp", bad.body, callHeaders("write")...), bad.status, `"error"`)
	}
	wantStatus(t, s.Post("/mcp", callBody("wipe", `{}`), callHeaders("echo")...), http.StatusBadRequest, "-32020")
	wantStatus(t, echo(s, "X-Long: "+strings.Repeat("x", 80<<10)), http.StatusRequestHeaderFieldsTooLarge, "")
	wantCalls(t, app)
	wantStatus(t, s.Post("/mcp", sized(7<<10), callHeaders("write")...), http.StatusOK, "xxx")
}

func TestClientThatAcceptsOneTypeIsServedInIt(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newApp(t).Config()})
	for accept, want := range map[string]string{"application/json": "application/json", "text/event-stream": "text/event-stream", "*/*": ""} {
		answer := echo(s, "Accept: "+accept)
		wantStatus(t, answer, http.StatusOK, "hello")
		wantHeader(t, answer, "Content-Type", want)
	}
}
