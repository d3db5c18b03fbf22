package gate

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

const patience = 500 * time.Millisecond

// eachProtocol runs a test against a paced server, over HTTP/1.1 and HTTP/2.
func eachProtocol(t *testing.T, test func(t *testing.T, serve func(http.HandlerFunc) *httptest.Server)) {
	t.Parallel()
	for _, protocol := range []string{"http1", "http2"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			test(t, func(handler http.HandlerFunc) *httptest.Server {
				server := httptest.NewUnstartedServer(Pace{Read: patience, Write: patience, MaxBody: 4 << 20}.Handler(handler))
				server.EnableHTTP2 = protocol == "http2"
				server.Config.ReadTimeout = 4 * patience
				server.StartTLS()
				t.Cleanup(server.Close)
				return server
			})
		})
	}
}

func TestClientThatStopsReadingIsDropped(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) *httptest.Server) {
		dropped := make(chan struct{})
		server := serve(func(w http.ResponseWriter, _ *http.Request) {
			defer close(dropped)
			for piece := make([]byte, 1<<20); ; {
				if _, err := w.Write(piece); err != nil {
					return
				}
			}
		})
		response, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		select {
		case <-dropped:
		case <-time.After(time.Minute):
			t.Fatal("the handler is still writing")
		}
	})
}

func TestQuietAnswerOutlastsEveryTimeout(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) *httptest.Server) {
		server := serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(w, r.Body)
			w.(http.Flusher).Flush()
			select {
			case <-time.After(5 * patience):
				_, _ = io.WriteString(w, " last")
			case <-r.Context().Done():
			}
		})
		if got := post(t, server, strings.NewReader("first")); got != "first last" {
			t.Errorf("got %q", got)
		}
	})
}

func TestLargeBodyGetsLonger(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve func(http.HandlerFunc) *httptest.Server) {
		server := serve(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		// Of unknown length, so it may be as large as MaxBody.
		body, late := io.Pipe()
		time.AfterFunc(5*patience, func() {
			_, _ = io.WriteString(late, "late")
			late.Close()
		})
		if got := post(t, server, io.MultiReader(strings.NewReader("early "), body)); got != "early late" {
			t.Errorf("got %q", got)
		}
	})
}

func post(t *testing.T, server *httptest.Server, body io.Reader) string {
	t.Helper()
	response, err := server.Client().Post(server.URL, "text/plain", body)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(answer)
}
