package nats_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// bus is a real NATS server, and a publisher inside its process.
type bus struct {
	*server.Server
	t         *testing.T
	publisher *nats.Conn
}

// newBus listens on loopback for TCP and for WebSocket.
func newBus(t *testing.T, options *server.Options, login ...nats.Option) *bus {
	t.Helper()
	options.Host, options.Port, options.NoLog, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, true, true
	options.AuthTimeout, options.TLSTimeout = harness.Patience.Seconds()/2, harness.Patience.Seconds()/4
	options.Websocket = server.WebsocketOpts{Host: "127.0.0.1", Port: server.RANDOM_PORT, TLSConfig: options.TLSConfig, NoTLS: options.TLSConfig == nil}
	s, err := server.NewServer(options)
	must(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(harness.Patience) {
		t.Fatal("the NATS server did not start")
	}
	publisher, err := nats.Connect("", append(login, nats.InProcessServer(s), nats.Timeout(harness.Patience))...)
	must(t, err)
	t.Cleanup(publisher.Close)
	return &bus{s, t, publisher}
}

// subscribed reports whether some connection has subscribed to exactly that subject.
func (b *bus) subscribed(subject string) bool {
	connections, err := b.Connz(&server.ConnzOptions{Subscriptions: true})
	must(b.t, err)
	for _, connection := range connections.Conns {
		if len(connection.Subs) == 1 && connection.Subs[0] == subject {
			return true
		}
	}
	return false
}

func (b *bus) connectionsSoFar() uint64 {
	variables, err := b.Varz(nil)
	must(b.t, err)
	return variables.TotalConnections
}

// captured is the answer of capture_messages.
type captured struct {
	Subject, Note     string
	DurationMs, Count int
	Truncated         bool
	Messages          []struct {
		Subject, Encoding string
		TS                int64
		Size              int
		Payload           json.RawMessage
		Truncated         bool
	}
}

// capture publishes pairs of subject and payload once the capture listens, and takes as many messages.
func (b *bus) capture(session *mcp.ClientSession, tool, subject string, published ...string) captured {
	b.t.Helper()
	harness.Eventually(b.t, "the last capture to end", func() bool { return !b.subscribed(subject) })
	var result *mcp.CallToolResult
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = session.CallTool(b.t.Context(), &mcp.CallToolParams{
			Name: tool, Arguments: object{"subject": subject, "durationMs": 5000, "maxMessages": len(published) / 2},
		})
	}()
	harness.Eventually(b.t, "the capture to listen", func() bool {
		select {
		case <-done:
			return true
		default:
			return b.subscribed(subject)
		}
	})
	for i := 0; i < len(published); i += 2 {
		must(b.t, b.publisher.Publish(published[i], []byte(published[i+1])))
	}
	<-done
	must(b.t, err)
	return answerOf[captured](b.t, result)
}

// answerOf reads a result's text, having checked that its structured content says the same.
func answerOf[Answer any](t *testing.T, result *mcp.CallToolResult) (answer Answer) {
	t.Helper()
	text := []byte(harness.Text(result))
	if result.IsError {
		t.Fatalf("the call failed: %s", text)
	}
	var loose any
	must(t, json.Unmarshal(text, &loose))
	if fmt.Sprint(loose) != fmt.Sprint(result.StructuredContent) {
		t.Errorf("the text is %.300s\nbut the structured content is %.300v", text, result.StructuredContent)
	}
	must(t, json.Unmarshal(text, &answer))
	return answer
}

func expectFailure(t *testing.T, result *mcp.CallToolResult, words ...string) {
	t.Helper()
	for _, word := range words {
		if !result.IsError || !strings.Contains(harness.Text(result), word) {
			t.Errorf("want an error with %q, got %s", word, harness.Text(result))
		}
	}
}

type object = map[string]any

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
