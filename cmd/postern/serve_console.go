package main

import (
	"context"
	"net/http"

	"github.com/postern-mcp/postern/internal/console"
)

func (s *server) openConsole(ctx context.Context) (err error) {
	s.console, err = console.New(ctx, console.Parts{
		Store:   s.store,
		Guard:   s.signIn.Guard,
		Policy:  s.policy,
		Inbox:   s.inbox,
		Version: version(),
	})
	return err
}

// routeConsole is not behind the off switch, because the console is where to undo it.
func (s *server) routeConsole(mux *http.ServeMux) {
	s.console.Configure(s.cfg, s.signIn.oauth.Issuers())
	mux.Handle("/console", s.console)
	mux.Handle("/console/", s.console)
}
