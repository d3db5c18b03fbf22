package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

const sentence = "The order left the warehouse on Monday, and its invoice is at https://shop.example/orders/1042. "

func textResult(text string) []byte {
	return fmt.Appendf(nil, `{"content":[{"type":"text","text":%s}]}`, wire.Quote(text))
}

func prose(size int) []byte {
	return textResult(strings.Repeat(sentence, size/len(sentence)+1)[:size])
}

// rows is a query's result as the SDKs send it: JSON in a text block, and a copy in structuredContent.
func rows(size int) []byte {
	structured := orders(size)
	return wire.ObjectOf(textResult(string(structured))).With("structuredContent", structured).Bytes()
}

// indentedRows has a text that differs from its copy, as the Python SDK writes it.
func indentedRows(size int) []byte {
	structured := orders(size * 7 / 8)
	text, _ := jsontext.AppendFormat(nil, structured, jsontext.WithIndent("  "))
	return wire.ObjectOf(textResult(string(text))).With("structuredContent", structured).Bytes()
}

// orders returns rows that come to size bytes, together with their copy in a text.
func orders(size int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices string) string {
		all := strings.Split(choices, "|")
		return all[random.IntN(len(all))]
	}
	var all [][]byte
	for total := 0; total < size; {
		first, last, id := pick("Ann|Bao|Chidi|Dana|Emil|Farah|José|Mei"), pick("Adler|Brown|Costa|Dubois|Ito|Müller|Nguyen|Okafor"), 10_000+len(all)
		row := fmt.Appendf(nil, `{"id":%d,"uuid":"%08x-%04x-4%03x-a%03x-%012x","customer":"%s %s","email":"user%d@example.com","status":%q,`+
			`"total":%.2f,"paid":%t,"created_at":%q,"tags":[%q,%q],"note":%q,"url":"https://shop.example/orders/%d"}`,
			id, random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48), first, last, random.IntN(5000),
			pick("open|packed|shipped|returned"), random.Float64()*900, random.IntN(4) > 0, time.Unix(1_780_000_000+random.Int64N(1e7), 0).UTC().Format(time.RFC3339),
			pick("web|store|phone"), pick("standard|express|pickup"),
			pick("Leave it with the neighbour if nobody is in.|Gift wrap, please.|The customer asked for a new invoice.|Second attempt at delivery.|"), id)
		all, total = append(all, row), total+len(row)+len(wire.Quote(string(row)))
	}
	return wire.Object{}.With("rows", wire.Array(all)).Bytes()
}

// sourceCode is this project's sign-in code, which is full of words such as token and password.
func sourceCode(size int) []byte {
	files, _ := filepath.Glob(filepath.Join(harness.Root(), "internal/auth/oauth/*.go"))
	var text []byte
	for _, name := range files {
		if !strings.HasSuffix(name, "_test.go") {
			file, _ := os.ReadFile(name)
			text = append(text, file...)
		}
	}
	return textResult(string(bytes.Repeat(text, size/len(text)+1)[:size]))
}

// framing is how an app sends an answer.
type framing int

const (
	withLength framing = iota
	chunked
	asEvents
)

// app answers at once, so that the proxy is what is measured.
type app struct {
	revision    string
	tools, call []byte
	framing     framing
	calls       atomic.Int64
}

func newApp(revision string, result []byte, tools int) *app {
	const schema = `"inputSchema":{"type":"object","properties":{"text":{"type":"string"},"count":{"type":"integer"},"ids":{"type":"array","items":{"type":"number"}}},"required":["text"]}`
	list := []string{`{"name":"read",` + schema + `,"annotations":{"readOnlyHint":true}}`, `{"name":"write",` + schema + `}`}
	for len(list) < tools {
		list = append(list, fmt.Sprintf(`{"name":"tool%d","description":%q,%s}`, len(list), strings.Repeat(sentence, 4), schema))
	}
	return &app{revision: revision, tools: []byte(`{"tools":[` + strings.Join(list, ",") + `]}`), call: result}
}

// answer returns the parts of the response, or nil for a notification.
func (a *app) answer(request wire.Object) net.Buffers {
	var result []byte
	switch request.String("method") {
	case wire.CallTool:
		a.calls.Add(1)
		result = a.call
	case wire.Discover:
		result = []byte(`{"supportedVersions":["` + a.revision + `"],"capabilities":{"tools":{}}}`)
	case wire.Initialize:
		result = []byte(`{"protocolVersion":"` + a.revision + `","capabilities":{"tools":{}},"serverInfo":{"name":"app","version":"1"}}`)
	case wire.ListTools:
		result = a.tools
	default:
		if result = wire.EmptyObject; a.revision == wire.Modern {
			result = []byte(`{"resultType":"complete"}`)
		}
	}
	if request.Get("id") == nil {
		return nil
	}
	return net.Buffers{[]byte(`{"jsonrpc":"2.0","id":`), request.Get("id"), []byte(`,"result":`), result, []byte("}")}
}

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := wire.ObjectOf(body)
	answer, method := a.answer(request), request.String("method")
	if method == wire.Initialize {
		w.Header().Set("Mcp-Session-Id", "one")
	}
	switch {
	case answer == nil:
		w.WriteHeader(http.StatusAccepted)
	case method == wire.Listen:
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"method\":%q,\"params\":{\"notifications\":{}}}\n\n", wire.Acknowledged)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case a.framing == asEvents:
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "event: message\ndata: ")
		_, _ = answer.WriteTo(w)
		_, _ = io.WriteString(w, "\n\n")
		w.(http.Flusher).Flush()
	default:
		w.Header().Set("Content-Type", "application/json")
		if size := 0; a.framing == withLength {
			for _, part := range answer {
				size += len(part)
			}
			w.Header().Set("Content-Length", strconv.Itoa(size))
		}
		_, _ = answer.WriteTo(w)
	}
}

func (a *app) serveStdio() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if answer := a.answer(wire.ObjectOf(lines.Bytes())); answer != nil {
			answer = append(answer, []byte("\n"))
			_, _ = answer.WriteTo(os.Stdout)
		}
	}
}
