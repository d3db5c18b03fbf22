package serve_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
)

func TestACertificateForAnAddressWithAnExternalAccount(t *testing.T) {
	app, addr, key := newApp(t), harness.FreeAddr(t), []byte(rand.Text()+rand.Text())
	authority := acmetest.Start(t, acmetest.Options{
		TLSAddr: addr, HTTPAddr: harness.FreeAddr(t), ExternalAccounts: map[string]string{"ops": base64.RawURLEncoding.EncodeToString(key)},
	})
	padded := base64.StdEncoding.EncodeToString(key)
	s := harness.Start(t, harness.Options{Addr: addr, Env: []string{"MAC_KEY=" + padded}, Config: app.Config() + fmt.Sprintf(`
		public_url: https://${ADDR}
		tls:
		  acme: {directory: %q, ca_file: %q, http_listen: "off", external_account: {key_id: ops, mac_key: "${MAC_KEY}"}}`,
		authority.Directory, authority.CAFile)})
	s.URL, s.HTTP.Transport = "https://"+addr, authority.Transport(addr)
	awaitCertificate(t, s) //nolint:bodyclose // closed already
	wantRule(t, s.Connect(harness.Client{}), "echo", `{"text":"hi"}`, "")
	if strings.Contains(s.Log(), padded[:20]) {
		t.Error("the log has the account's key")
	}
}
