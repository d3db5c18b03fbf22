package replicas_test

import (
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/acmetest"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

const publicURL = "https://mcp.postern.test"

// forward passes each connection on to the address that choose returns.
func forward(t *testing.T, choose func() string) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				server, err := net.Dial("tcp", choose())
				if err != nil {
					return
				}
				go func() {
					defer server.Close()
					_, _ = io.Copy(server, client) // it ends when either side closes
				}()
				_, _ = io.Copy(client, server)
			}()
		}
	}()
	return listener.Addr().String()
}

func acmeConfig(app *harness.App, authority *acmetest.Authority, httpListen string) string {
	return fmt.Sprintf("%spublic_url: %s\ntls: {acme: {directory: %q, ca_file: %q, http_listen: %q}}\n", app.Config(), publicURL, authority.Directory, authority.CAFile, httpListen)
}

func certificateOf(t *testing.T, s *harness.Server, authority *acmetest.Authority) (leaf *x509.Certificate) {
	t.Helper()
	client := &http.Client{Transport: authority.Transport(s.Addr)}
	defer client.CloseIdleConnections()
	harness.Eventually(t, "a trusted certificate", func() bool {
		response, err := client.Get(publicURL + "/healthz")
		if err == nil {
			response.Body.Close()
			leaf = response.TLS.PeerCertificates[0]
		}
		return err == nil
	})
	return leaf
}

func TestCertificates(t *testing.T) {
	cluster, app := pgtest.Start(t), newApp(t)
	for _, challenge := range []string{"TLS-ALPN", "HTTP"} {
		t.Run("one orders, and the other answers by "+challenge, func(t *testing.T) {
			addrs, plain := [2]string{harness.FreeAddr(t), harness.FreeAddr(t)}, [2]string{"off", "off"}
			bothRun := make(chan struct{})
			var asked atomic.Int32
			toSecond := func(addr string) string {
				return forward(t, func() string {
					<-bothRun
					asked.Add(1)
					return addr
				})
			}
			options := acmetest.Options{TLSAddr: toSecond(addrs[1]), HTTPAddr: harness.FreeAddr(t)}
			if challenge == "HTTP" {
				plain = [2]string{harness.FreeAddr(t), harness.FreeAddr(t)}
				options = acmetest.Options{TLSAddr: harness.FreeAddr(t), HTTPAddr: toSecond(plain[1])}
			}
			authority, store := acmetest.Start(t, options), "store: "+cluster.Database(t)
			first := harness.Start(t, harness.Options{Addr: addrs[0], Config: acmeConfig(app, authority, plain[0]) + store})
			second := harness.Start(t, harness.Options{Addr: addrs[1], Config: acmeConfig(app, authority, plain[1]) + store})
			close(bothRun)
			if !certificateOf(t, first, authority).Equal(certificateOf(t, second, authority)) {
				t.Error("each replica has a certificate of its own")
			}
			const obtained = `msg="certificate obtained"`
			if first.WaitLog(obtained); strings.Contains(second.Log(), obtained) || asked.Load() == 0 {
				t.Errorf("the second replica ordered too, or was asked %d times", asked.Load())
			}
		})
	}

	t.Run("a move keeps the certificate", func(t *testing.T) {
		addr := harness.FreeAddr(t)
		authority := acmetest.Start(t, acmetest.Options{TLSAddr: addr, HTTPAddr: harness.FreeAddr(t)})
		config, store := acmeConfig(app, authority, "off"), "store: "+cluster.Database(t)
		alone := harness.Start(t, harness.Options{Addr: addr, Config: config})
		before := certificateOf(t, alone, authority)
		alone.Stop()
		alone.WriteConfig(config + store)
		alone.MustRun("store", "move")
		if !certificateOf(t, harness.Start(t, harness.Options{Config: config + store}), authority).Equal(before) {
			t.Error("a new replica has another certificate")
		}
	})
}
