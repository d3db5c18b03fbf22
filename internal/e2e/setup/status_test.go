package setup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

func TestStatusGivesTheCauseOfAMissingCertificateAndOfASiteThatIsDown(t *testing.T) {
	addr, httpAddr, nobody := harness.FreeAddr(t), harness.FreeAddr(t), harness.FreeAddr(t)
	authority := acmetest.Start(t, acmetest.Options{HTTPAddr: httpAddr, TLSAddr: addr})
	authority.RefuseNext.Store(1 << 20)
	app := harness.NewApp(t)
	withSite := func(url string) string {
		return app.Config() + consoletest.Auth + fmt.Sprintf(`public_url: https://mcp.example.com
			tls: {acme: {directory: %q, ca_file: %q, http_listen: %q}}
			sites: {ui.example.com: {url: %q}}`, authority.Directory, authority.CAFile, httpAddr, url)
	}
	s := harness.Start(t, harness.Options{Addr: addr, Config: withSite("http://" + nobody)})
	s.WaitLog(`will try again; check that the domain's DNS points at this machine and that port 443 or 80 is open to the internet" domain=mcp.example.com`)
	expect(t, s.Run("status"), 1, "there is none for mcp.example.com; check that its DNS", "acme:error:unauthorized",
		"the app behind ui.example.com does not answer", "something is wrong with: sites, certificate")

	authority.RefuseNext.Store(0)
	s.WriteConfig(withSite(strings.TrimSuffix(app.URL, "/mcp")))
	s.Restart()
	harness.Eventually(t, "both certificates", func() bool { return s.Run("status").Code == 0 })
	expect(t, s.Run("status"), 0, "valid until", "ui.example.com")
}
