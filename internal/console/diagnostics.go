package console

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	diagnosticsPath   = home + "/diagnostics"
	discoveryPatience = 3 * time.Second
)

var (
	diagnosticsView = mustView("diagnostics.html")
	// plainOrigin matches the start of a URL, if that can stand in a Content-Security-Policy.
	plainOrigin = regexp.MustCompile(`^(https?://[A-Za-z0-9.-]+(?::\d+)?)(?:/|$)`)

	diagnosticSteps = []string{"Get a token", "Decode claims", "Fetch key sets", "Find the key", "Audience", "MCP handshake", "List tools"}
)

func (c *Console) addDiagnostics() {
	c.addSection(section{
		Title: "Diagnostics", Path: diagnosticsPath,
		Icon: "M5 3v6a4 4 0 0 0 8 0V3M9 13v2a5 5 0 0 0 10 0v-1M19 14a2 2 0 1 0 0-4 2 2 0 0 0 0 4",
	})
	c.handle("GET "+diagnosticsPath, (*visit).diagnostics)
}

// tokenIssuer is one whose tokens the endpoint takes.
type tokenIssuer struct {
	Name, URL   string
	Audience    string // empty for the endpoint's URL
	Token, Keys string
	Trouble     string
}

// diagnostics only describes the issuers. The browser runs the steps, so this handler never sees a secret.
func (v *visit) diagnostics() error {
	issuers := []*tokenIssuer{{Name: "Postern", URL: v.cfg.PublicURL, Token: "/oauth/token", Keys: "/oauth/jwks"}}
	ctx, cancel := context.WithTimeout(v.ctx, discoveryPatience)
	defer cancel()
	var discovering sync.WaitGroup
	for _, outside := range v.issuers {
		if outside.Audience == "" {
			continue
		}
		issuer := &tokenIssuer{Name: outside.URL, URL: outside.URL}
		if !slices.Contains(v.endpoints(), strings.TrimPrefix(strings.TrimSuffix(outside.Audience, "/"), v.cfg.PublicURL)) {
			issuer.Audience = outside.Audience
		}
		issuers = append(issuers, issuer)
		discovering.Go(func() {
			var err error
			if issuer.Token, issuer.Keys, err = outside.Endpoints(ctx); err != nil {
				issuer.Trouble = err.Error()
			}
		})
	}
	discovering.Wait()
	for _, issuer := range issuers {
		for _, address := range []string{issuer.Token, issuer.Keys} {
			if origin := plainOrigin.FindStringSubmatch(address); origin != nil && !slices.Contains(v.connects, origin[1]) {
				v.connects = append(v.connects, origin[1])
			}
		}
	}
	return v.show(diagnosticsView, struct {
		PublicURL    string
		Paths, Steps []string
		Issuers      []*tokenIssuer
	}{v.cfg.PublicURL, v.endpoints(), diagnosticSteps, issuers})
}
