package nats_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const redacted = `"[postern:redacted]"`

// newOpenBus starts Postern before a bus that restricts nothing.
func newOpenBus(t *testing.T, keys, settings string) (*bus, *harness.Server) {
	b := newBus(t, &server.Options{})
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		upstreams: {bus: {type: nats, url: %q, subjects: ["orders.>", "B.*"], deny_subjects: ["orders.private.>"], %s}}
		policy: {settings: {%s}}`, b.ClientURL(), keys, settings)})
	s.WaitLog("upstream is ready")
	return b, s
}

func TestTheTools(t *testing.T) {
	t.Parallel()
	b, s := newOpenBus(t, "", "")
	reader := s.Token("reader", "--scope", "mcp:read")
	for _, revision := range harness.Revisions {
		session := s.Connect(harness.Client{Revision: revision, Token: reader})
		hints := map[string]string{}
		for tool, err := range session.Tools(t.Context(), nil) {
			must(t, err)
			hints[tool.Name] = fmt.Sprint(tool.Annotations.ReadOnlyHint, tool.Annotations.IdempotentHint, *tool.Annotations.OpenWorldHint)
		}
		if got := fmt.Sprint(hints); got != "map[capture_messages:true false true list_subjects:true true false whoami:true true false]" {
			t.Errorf("read-only, idempotent and open-world: %s", got)
		}
		lists := answerOf[map[string][]string](t, harness.Call(t, session, "list_subjects", nil))
		if !slices.Equal(lists["subjects"], []string{"orders.>", "B.*"}) || !slices.Equal(lists["denied"], []string{"orders.private.>"}) {
			t.Errorf("list_subjects gave %v", lists)
		}
		if who := answerOf[map[string]string](t, harness.Call(t, session, "whoami", nil)); who["userId"] != "reader" || len(who) != 3 {
			t.Errorf("whoami gave %v", who)
		}

		began := time.Now().UnixMilli()
		got := b.capture(session, "capture_messages", "orders.eu.*",
			"orders.eu.paid", `{"id":9007199254740993}`, "orders.eu.note", "plain <text>", "orders.eu.\xff", "\x00\xff")
		var seen []string
		for _, m := range got.Messages {
			seen = append(seen, fmt.Sprintln(m.Subject, m.Size, m.Encoding, string(m.Payload), m.TS >= began))
		}
		want := []string{"orders.eu.paid 23  {\"id\":9007199254740993} true\n", "orders.eu.note 12 text \"plain <text>\" true\n", "orders.eu.\uFFFD 2 base64 \"AP8=\" true\n"}
		if !slices.Equal(seen, want) || got.Count != 3 || got.Subject != "orders.eu.*" || got.DurationMs != 5000 || got.Truncated {
			t.Errorf("captured %q in %+v", seen, got)
		}
	}
	harness.Eventually(t, "every capture's connection to close", func() bool { return b.NumClients() == 1 })
}

func TestAQuietSubjectAndTheRanges(t *testing.T) {
	t.Parallel()
	_, s := newOpenBus(t, "", "")
	session := s.Connect(harness.Client{})
	if got := harness.Text(harness.Call(t, session, "capture_messages", `{"subject":"B.x"}`)); got != `{"subject":"B.x","durationMs":2000,"count":0,"messages":[]}` {
		t.Errorf("got %s", got)
	}
	answerOf[captured](t, harness.Call(t, session, "capture_messages", `{"subject":"B.x","durationMs":100.0,"maxMessages":200}`))
	for _, outside := range []string{`"durationMs":99`, `"durationMs":5001`, `"maxMessages":0`, `"maxMessages":201`, `"maxMessages":1.5`} {
		expectFailure(t, harness.Call(t, session, "capture_messages", `{"subject":"B.x",`+outside+`}`), strings.Split(outside, `"`)[1])
	}
}

func TestRefusedSubjectsNeverReachTheBus(t *testing.T) {
	t.Parallel()
	b, s := newOpenBus(t, "", "")
	session := s.Connect(harness.Client{})
	for subject, rule := range map[string]string{
		">": "nats-allowed", "B.>": "nats-allowed", "orders": "nats-allowed", "Orders.x": "nats-allowed", "*.x": "nats-allowed",
		"orders.>": "nats-denied", "orders.*.x": "nats-denied", "orders.private.x": "nats-denied",
		"": "nats-subject", "orders..x": "nats-subject", "orders.>.x": "nats-subject", "orders.x y": "nats-subject",
		"orders.x\r\nPUB": "nats-subject", "orders.\x00": "nats-subject", "orders." + strings.Repeat("x", 5000): "nats-subject",
	} {
		if result := harness.Call(t, session, "capture_messages", object{"subject": subject}); harness.Refusal(result) != rule {
			t.Errorf("%.30q: want %s, got %q: %s", subject, rule, harness.Refusal(result), harness.Text(result))
		}
	}
	if n := b.connectionsSoFar(); n != 2 {
		t.Errorf("the bus saw %d connections besides the publisher's and the check at start", n-2)
	}
	for _, subject := range []string{"B.*", "orders.*", "orders.public.>"} {
		answerOf[captured](t, harness.Call(t, session, "capture_messages", object{"subject": subject, "durationMs": 100}))
	}
}

func TestPayloadsAreMaskedAndCapped(t *testing.T) {
	t.Parallel()
	b, s := newOpenBus(t, "payload_bytes: 1KiB, capture_bytes: 3KiB", "masks: {paths: [payload.iban]}, nats: {mask_binary: true}")
	session := s.Connect(harness.Client{})
	key, filler := "ghp_"+strings.Repeat("k", 36), strings.Repeat("x", 2000)
	got := b.capture(session, "capture_messages", "B.*",
		"B.json", `{"iban":"DE1","password":"hunter2","id":1}`,
		"B.text", key,
		"B.binary", "\x00\x01",
		"B.cut", `{"iban":"DE1","blob":"`+filler+`"}`,
		"B.cut", filler[:990]+" "+key,
		"B.cut", filler,
		"B.late", "no room")
	var payloads []string
	for _, m := range got.Messages {
		payloads = append(payloads, strings.ReplaceAll(string(m.Payload), "x", ""))
		if m.Truncated != (m.Subject == "B.cut") {
			t.Errorf("%s of %d bytes: truncated is %t", m.Subject, m.Size, m.Truncated)
		}
	}
	want := []string{`{"iban":` + redacted + `,"password":` + redacted + `,"id":1}`, redacted, redacted, `{"iban":` + redacted + `}`, `""`, `""`}
	if !slices.Equal(payloads, want) || !got.Truncated || !strings.Contains(got.Note, "3 of the payloads were cut") || !strings.Contains(got.Note, "ended early") {
		t.Errorf("captured %q: %s", payloads, got.Note)
	}
}

func TestASecretInABinaryPayloadIsMasked(t *testing.T) {
	t.Parallel()
	b, s := newOpenBus(t, "", "")
	got := b.capture(s.Connect(harness.Client{}), "capture_messages", "B.*",
		"B.key", "\xff\x00ghp_"+strings.Repeat("k", 36)+"\x01", "B.seed", "\x00SU"+strings.Repeat("A", 56), "B.harmless", "\xff\x00ghp")
	for i, want := range []string{redacted, redacted, `"/wBnaHA="`} {
		if m := got.Messages[i]; string(m.Payload) != want {
			t.Errorf("%s is %s, want %s", m.Subject, m.Payload, want)
		}
	}
}

func TestCapturesAtOnceAreBounded(t *testing.T) {
	t.Parallel()
	b, s := newOpenBus(t, "", "")
	session := s.Connect(harness.Client{})
	var captures sync.WaitGroup
	var refused atomic.Int64
	for range 64 {
		captures.Go(func() {
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "capture_messages", Arguments: object{"subject": "B.x", "durationMs": 5000, "maxMessages": 1}})
			if err == nil && result.IsError && strings.Contains(harness.Text(result), "32 captures are running") {
				refused.Add(1)
			}
		})
	}
	harness.Eventually(t, "a capture to be refused", func() bool { return refused.Load() > 0 })
	harness.Eventually(t, "the others to end", func() bool { return b.publisher.Publish("B.x", nil) == nil && b.NumClients() == 1 })
	captures.Wait()
	if refused.Load() > 32 {
		t.Errorf("%d of 64 were refused", refused.Load())
	}
	answerOf[captured](t, harness.Call(t, session, "capture_messages", `{"subject":"B.x","durationMs":100}`))
}

func TestABusThatStopsIsNotSilence(t *testing.T) {
	t.Parallel()
	b, s := newOpenBus(t, "", "")
	session := s.Connect(harness.Client{})
	results := make(chan *mcp.CallToolResult, 1)
	go func() {
		result, _ := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "capture_messages", Arguments: object{"subject": "B.x", "durationMs": 5000}})
		results <- result
	}()
	harness.Eventually(t, "the capture to listen", func() bool { return b.subscribed("B.x") })
	b.Shutdown()
	expectFailure(t, <-results, "broke off")
	expectFailure(t, harness.Call(t, session, "capture_messages", `{"subject":"B.x"}`), "cannot be reached", "Check that it is running")
}
