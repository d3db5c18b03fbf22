package proxy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestAQuietCallIsKeptAliveForMinutes(t *testing.T) {
	for name, c := range map[string]struct {
		to              request
		comments, pings int
	}{
		"2026": {request{streams: true, revision: wire.Modern}, 40, 0},
		"2025": {request{streams: true, revision: wire.Legacy, session: session{Key: "k"}}, 31, 9},
	} {
		synctest.Test(t, func(t *testing.T) {
			recorder := httptest.NewRecorder()
			var r reply
			r.start(recorder, httptest.NewRequest(http.MethodPost, "/mcp", nil))
			r.expect(&c.to)
			time.Sleep(10 * time.Minute)
			if err := r.Receive(wire.Message{ID: []byte("1"), Result: wire.EmptyObject}); err != nil {
				t.Error(err)
			}
			r.finish()
			body := recorder.Body.String()
			comments, pings := strings.Count(body, ": keep-alive"), strings.Count(body, `"method":"ping"`)
			if comments != c.comments || pings != c.pings || !strings.HasSuffix(body, "\"result\":{}}\n\n") {
				t.Errorf("%s: %d comments and %d pings in:\n%s", name, comments, pings, body)
			}
		})
	}
}
