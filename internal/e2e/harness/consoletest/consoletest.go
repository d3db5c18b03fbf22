// Package consoletest signs tests in to the console.
package consoletest

import (
	"net/http"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

const (
	// Password opens the console of a server whose configuration has [Auth].
	Password = "the-administrators-own-password"
	// Auth is a line for harness.Options.Config. Clients still use harness.Password.
	Auth = "\nauth: {password: " + harness.Password + ", admin_password: " + Password + "}\n"
)

// Tab starts Chromium, signs in, and leaves it on the overview.
func Tab(t testing.TB, s *harness.Server) *browser.Tab {
	t.Helper()
	tab := browser.Open(t)
	tab.Go(s.URL + "/console")
	tab.Type("#password", Password)
	if status := tab.Follow("button.primary"); status != http.StatusOK {
		t.Fatalf("signing in to the console: %d", status)
	}
	return tab
}

// Forms signs in a browser without scripts.
func Forms(t testing.TB, s *harness.Server) *forms.Browser {
	t.Helper()
	b := forms.New(nil, s.URL)
	if page := b.Open(s.URL+"/console").Submit("password", Password); page.Status != http.StatusOK {
		t.Fatalf("signing in to the console: %d %s", page.Status, page.Text())
	}
	return b
}
