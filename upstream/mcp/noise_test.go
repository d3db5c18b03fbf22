package mcp

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestNoiseCostsNoResultAndReachesNobody(t *testing.T) {
	for _, revision := range []string{wire.Legacy, wire.Modern} {
		eachTransport(t, revision, func(t *testing.T, f *fixture, app *script) {
			app.on(wire.CallTool, func(r *received) {
				for _, noise := range []string{
					`{"type":"heartbeat","text":"NOISE"}`, `NOISE`, `[DONE] NOISE`, `["NOISE"]`, `null`, `42`, "\x1b[2K\xffNOISE", `{"NOISE`,
					`{"id":` + string(r.ID) + `,"error":"NOISE in a log"}`,
					`{"jsonrpc":"2.0","id":"another","result":{"text":"NOISE"}}`,
					`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"NOISE"}}`,
					`{"jsonrpc":"2.0","method":"notifications/message","params":"NOISE"}`,
				} {
					r.send(noise)
				}
				time.Sleep(10 * time.Minute)
				r.result(textResult("done"))
			})
			for _, kind := range clientKinds {
				got := f.client(kind, "ann", `{}`).call("any")
				equal(t, "the call", got.text(), "done")
				lacks(t, got.all, "NOISE")
			}
			equal(t, "calls at the app", len(app.got(wire.CallTool)), len(clientKinds))
		})
	}
}

func TestAnAnswerThatAClientCouldReadIsRepaired(t *testing.T) {
	eachTransport(t, wire.Legacy, func(t *testing.T, f *fixture, app *script) {
		c := f.client(legacyClient, "ann", `{}`)
		for format, want := range map[string]string{
			`{"jsonrpc":"2.0","id":"%s","result":` + textResult("a string") + `}`:                   "a string",
			`{"jsonrpc":"2.0","id":%s.0,"result":` + textResult("a float") + `}`:                    "a float",
			`{"jsonrpc":"2.0","id":%s,"result":` + textResult("caf\xe9") + `}`:                      "caf\ufffd",
			`{"jsonrpc":"2.0","id":%s,"result":{"content":"UNREAD",` + textResult("last")[1:] + `}`: "last",
		} {
			app.on(wire.CallTool, func(r *received) { r.send(fmt.Sprintf(format, r.ID)) })
			got := c.call("any")
			equal(t, "the call", got.text()+" "+string(got.response.ID), want+" 1")
			lacks(t, got.all, "UNREAD")
		}
	})
}

func TestADamagedResponseFailsItsCallAtOnce(t *testing.T) {
	eachTransport(t, wire.Legacy, func(t *testing.T, f *fixture, app *script) {
		app.on(wire.CallTool, func(r *received) {
			r.result(`{"UNREAD":NaN}`)
			<-r.ctx.Done()
		})
		c := f.client(legacyClient, "ann", `{}`)
		got := c.call("any")
		contains(t, got.text(), "cannot be read")
		lacks(t, got.text()+got.all, "UNREAD")
		equal(t, "the session afterwards", string(c.ask(wire.Ping, `{}`).response.Result), "{}")
	})
}

func TestHTTPAnswersInEveryFormThatAClientTakes(t *testing.T) {
	const notification = `{"jsonrpc":"2.0","method":"notifications/message","params":{}}`
	done := textResult("done")
	for name, handler := range map[string]func(*received){
		"a byte order mark": func(r *received) { r.body(http.StatusOK, "\ufeff"+r.response(done)) },
		"a batch":           func(r *received) { r.body(http.StatusOK, " ["+r.response(done)+","+notification+"]") },
		"an odd type": func(r *received) {
			r.body(http.StatusOK, r.response(done), "Content-Type", "Application/JSON ; charset")
		},
		"a repeated type": func(r *received) { r.body(http.StatusOK, r.response(done), "Content-Type", jsonType+", "+jsonType) },
		"status 202":      func(r *received) { r.body(http.StatusAccepted, r.response(done)) },
		"gzip": func(r *received) {
			r.body(http.StatusOK, "", "Content-Encoding", "gzip")
			packed := gzip.NewWriter(r.w)
			defer packed.Close()
			fmt.Fprint(packed, r.response(done))
		},
		"named events": func(r *received) {
			r.body(http.StatusOK, "event: ping\ndata: {}\n\n: comment\n\ndata: "+r.response(done)+"\n\n", "Content-Type", eventsType)
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			app := legacyScript()
			app.on(wire.CallTool, handler)
			equal(t, "the call", overHTTP(t, app.streamable(), Options{}).client(legacyClient, "ann", `{}`).call("any").text(), "done")
		})
	}
}

func TestAnErrorWithoutAnIDAnswersAStreamThatHasNoOther(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		app.on(wire.CallTool, func(r *received) { r.send(`{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"no"}}`) })
		equal(t, "the call", overHTTP(t, app.streamable(), Options{}).client(legacyClient, "ann", `{}`).call("any").text(), "no")
	})
}

func TestNoiseDoesNotEndAStandaloneStream(t *testing.T) {
	eachTransport(t, wire.Legacy, func(t *testing.T, f *fixture, app *script) {
		stream := f.client(legacyClient, "ann", `{}`).listen()
		app.push(`{"type":"heartbeat"}`)
		app.push(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
		contains(t, stream.seen(), "list_changed")
		lacks(t, stream.seen(), "heartbeat")
	})
	inBubble(t, "before the endpoint", func(t *testing.T) {
		f := overHTTP(t, legacyScript().oldSSE("event: ping\ndata: 1\n\ndata: hello\n\n"), Options{})
		equal(t, "the call", f.client(legacyClient, "ann", `{}`).call("any").text(), "done")
	})
}

func TestAResponseMayComeOnTheStandaloneStream(t *testing.T) {
	for _, kind := range clientKinds {
		inBubble(t, string(kind), func(t *testing.T) {
			app := legacyScript()
			for method, result := range map[string]string{wire.ListTools: `{"tools":[]}`, wire.CallTool: textResult("done")} {
				app.on(method, func(r *received) {
					time.Sleep(time.Millisecond) // until the script has noted the stream that it has just opened
					app.push(r.response(result))
					r.w.WriteHeader(http.StatusAccepted)
				})
			}
			c := overHTTP(t, app.streamable(), Options{}).client(kind, "ann", `{}`)
			if kind == legacyClient {
				contains(t, c.ask(wire.ListTools, `{}`).text(), "no stream")
				c.listen()
			}
			contains(t, c.ask(wire.ListTools, `{}`).all, `"tools":[]`)
			equal(t, "the call", c.call("any").text(), "done")
			equal(t, "calls at the app", len(app.got(wire.CallTool)), 1)
		})
	}
}
