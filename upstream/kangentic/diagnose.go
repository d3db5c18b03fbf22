package kangentic

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const pingTimeout = 2 * time.Second

// diagnose pings the app, and says why it cannot be used. It is nil if the ping finds nothing wrong.
func (a *app) diagnose(ctx context.Context) error {
	l, err := a.file.read(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	switch status, err := l.ping(ctx); {
	case err != nil && ctx.Err() == nil:
		return fmt.Errorf("it is not running: nothing answers on the port that %s names. Start Kangentic and open the project", a.file.path)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("the token in %s is from an earlier launch. Open the project in Kangentic, which writes the file anew", a.file.path)
	case status == http.StatusNotFound:
		return fmt.Errorf("it does not serve the project that %s names. Switch Kangentic's MCP server on, and open the project", a.file.path)
	}
	return nil
}

func (l *launch) ping(ctx context.Context) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.url, strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"ping"}`))
	if err != nil {
		return 0, err
	}
	request.Header = l.header()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Host = request.Header.Get("Host")
	// A bare transport follows no redirect and uses no proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}
