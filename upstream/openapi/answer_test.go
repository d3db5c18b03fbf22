package openapi

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

var readAndWrite = v3(`/x: {get: {operationId: read, responses: {200: {headers: {X-Job: {}, Set-Cookie: {}}, content: {application/json: {schema: {properties: {name: {type: string}}}}}}}},
	post: {operationId: write, parameters: [{name: Idempotency-Key, in: header}], requestBody: {}}}`)

func TestJSONComesBackWithItsStatusAndPaging(t *testing.T) {
	f := start(t, readAndWrite)
	for body, want := range map[string]string{
		`{"name": null}`: `{"name":null}`, "[9007199254740993, 1.10]\n": `[9007199254740993,1.10]`, `"a"`: `"a"`, `null`: `null`,
		"\ufeff" + `{"a":1,"a":2}`: `{"a":2}`, `["\ud83d"]`: "[\"\ufffd\"]",
	} {
		f.answersWith(200, "application/vnd.x+json", body, "Link", "</x?page=2>", "X-Total-Count", "3", "X-Job", "7", "Set-Cookie", "s=1", "Server", "x")
		result := f.call("read", "{}")
		want = `{"status":200,"headers":{"link":"</x?page=2>","x-job":"7","x-total-count":"3"},"body":` + want + `}`
		equal(t, "structured", string(result.Get("structuredContent")), want)
		equal(t, "text", textIn(result), want)
	}
	if f.tools()["read"].Get("outputSchema") != nil {
		t.Error("a client would refuse an answer that breaks the document's promise")
	}
	equal(t, "accept", f.arrivals()[0].Header.Get("Accept"), jsonType)
}

func TestOtherAnswers(t *testing.T) {
	f := start(t, readAndWrite, func(o *Options) { o.MessageBytes = 1000 })
	for _, c := range []struct {
		tool              string
		status            int
		contentType, body string
		failed            bool
		want              string
	}{
		{"read", 200, "text/plain", "{ }\n", false, "{ }\n\n" + `{"status":200}`},
		{"read", 200, jsonType, "not JSON", false, "not JSON"},
		{"read", 200, "text/plain; charset=iso-8859-1", "caf\xe9", false, "café"},
		{"read", 200, "text/plain", "\xff\xfeh\x00i\x00", false, "hi\n"},
		{"read", 200, binaryType, "plain words", false, "plain words"},
		{"read", 200, "image/svg+xml", "<svg/>", false, "<svg/>"},
		{"read", 200, "text/plain", "GIF89a is a format", false, "is a format"},
		{"write", 204, "", "", false, `{"status":204}`},
		{"read", 304, "", "", false, `{"status":304}`},
		{"write", 422, jsonType, `{"message":"no title"}`, true, `{"status":422,"body":{"message":"no title"}}`},
		{"read", 502, "text/html", "<p>down", true, "<p>down\n" + `{"status":502}`},
		{"read", 401, "", "", true, "Check the credentials"},
		{"read", 200, "application/zip", "PK\x03\x04\x00", true, "5 B of binary data (application/zip)"},
		{"read", 200, jsonType, `"` + strings.Repeat("a", 600) + `"`, false, strings.Repeat("a", 600)},
		{"read", 200, "text/plain", strings.Repeat("a", 1001), true, "limits.response_bytes"},
		{"read", 200, "text/plain", strings.Repeat(`"`, 900), true, "limits.response_bytes"},
		{"write", 201, "text/plain", strings.Repeat("a", 1001), false, "succeeded; do not repeat it"},
	} {
		f.answersWith(c.status, c.contentType, c.body)
		result := f.call(c.tool, "{}")
		contains(t, textIn(result), c.want)
		equal(t, c.want, result.True("isError"), c.failed)
	}
}

func TestAnImageKeepsItsBytes(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\xff"
	f := start(t, readAndWrite)
	for _, contentType := range []string{"image/png", binaryType} {
		f.answersWith(200, contentType, png)
		block := wire.ObjectOf(wire.Elements(f.call("read", "{}").Get("content"))[0])
		equal(t, contentType, block.String("type")+block.String("mimeType")+block.String("data"), "imageimage/png"+base64.StdEncoding.EncodeToString([]byte(png)))
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestACallersTokenIsSentAndMaskedInTheAnswer(t *testing.T) {
	f := start(t, readAndWrite, func(o *Options) {
		o.Credentials = func(next http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(r *http.Request) (*http.Response, error) {
				if r.Method == http.MethodPost {
					return nil, &upstream.SignInError{Reason: "Sign in."}
				}
				token := "of/" + upstream.CallOf(r.Context()).Caller
				r = r.Clone(upstream.WithSecrets(r.Context(), []string{token}))
				r.Header.Set("Authorization", token)
				return next.RoundTrip(r)
			})
		}
	})
	f.answers(func(w http.ResponseWriter, r *http.Request) {
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		fmt.Fprintf(zip, `["%s"]`, strings.ReplaceAll(r.Header.Get("Authorization"), "/", `\/`))
		zip.Close()
		w.Header().Set("Content-Type", jsonType)
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Link", "?t="+escape(r.Header.Get("Authorization")))
		_, _ = w.Write(packed.Bytes())
	})
	equal(t, "answer", textIn(f.call("read", "{}")), `{"status":200,"headers":{"link":"?t=`+wire.Placeholder+`"},"body":["`+wire.Placeholder+`"]}`)
	_, err := f.try("write", "{}")
	if _, ok := errors.AsType[*upstream.SignInError](err); !ok {
		t.Errorf("got %v, want the credentials' own error", err)
	}
}

func TestRedirectsStayWithinTheOrigin(t *testing.T) {
	var strayed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer other.Close()
	f := start(t, readAndWrite)
	for _, c := range []struct {
		tool     string
		status   int
		to, want string
		failed   bool
	}{
		{"read", 301, "/y", "GET arrived", false},
		{"write", 307, "/y", "POST arrived [1]", false},
		{"write", 301, "/y", "was not followed", true},
		{"write", 303, "/y", `"location":"/y"`, false},
		{"read", 302, other.URL, "was not followed", true},
		{"write", 307, other.URL, "was not followed", true},
		{"read", 302, "/x", "was not followed", true},
	} {
		f.answers(func(w http.ResponseWriter, r *http.Request) {
			if seen := f.arrivals(); r.URL.Path == "/y" {
				fmt.Fprint(w, r.Method, " arrived ", seen[0].body)
				return
			}
			w.Header().Set("Location", c.to)
			w.WriteHeader(c.status)
		})
		result := f.call(c.tool, map[string]string{"read": "{}", "write": `{"body":[1]}`}[c.tool])
		contains(t, textIn(result), c.want)
		equal(t, fmt.Sprint(c), result.True("isError"), c.failed)
	}
	equal(t, "another origin was reached", strayed.Load(), false)
}

func TestNothingIsSentTwice(t *testing.T) {
	f := start(t, readAndWrite)
	for tool, arguments := range map[string]string{"read": "{}", "write": `{"Idempotency-Key":"1","body":{}}`} {
		f.answers(nil)
		f.sent(tool, arguments) // Go would repeat a request only on a connection that has been used
		f.answers(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		if _, err := f.try(tool, arguments); !errors.Is(err, errBrokeOff) || errors.Is(err, upstream.ErrNotSent) {
			t.Errorf("%s: %v", tool, err)
		}
		equal(t, tool, len(f.arrivals()), 1)
	}
	f.answers(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "9")
		_, _ = io.WriteString(w, "half")
	})
	_, err := f.try("write", "{}")
	contains(t, fmt.Sprint(err), "HTTP 200, so the request arrived")
}

func TestNothingIsSentTwiceOverHTTP2(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{NextProtos: []string{"h2"}}
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		_, _ = io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
		framer := http2.NewFramer(conn, conn)
		_ = framer.WriteSettings()
		for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
			if frame.Header().Type == http2.FrameHeaders {
				requests.Add(1)
				_ = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeProtocol)
			}
		}
	}}
	server.StartTLS()
	defer server.Close()
	defer server.CloseClientConnections()
	f := start(t, readAndWrite, func(o *Options) {
		o.URL, o.RootCAs = server.URL, x509.NewCertPool()
		o.RootCAs.AddCert(server.Certificate())
	})
	if _, err := f.try("write", "{}"); !errors.Is(err, errBrokeOff) || requests.Load() != 1 {
		t.Errorf("%d requests, and then %v", requests.Load(), err)
	}
}

func TestAnAppThatIsDownIsNamedAsSuch(t *testing.T) {
	f := start(t, readAndWrite, func(o *Options) { o.Socket, o.URL = t.TempDir()+"/none", o.URL+"?key=hidden" })
	_, err := f.try("write", "{}")
	for _, err := range []error{err, f.Reach(t.Context())} {
		if contains(t, fmt.Sprint(err), "Check that the app is running"); !errors.Is(err, upstream.ErrNotSent) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%v does not say that nothing was sent, or quotes the URL", err)
		}
	}
}
