package nats_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// withOperator returns a bus that takes only signed users, and the creds file of one.
func withOperator(t *testing.T) (b *bus, creds string) {
	newKey := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		pair, err := create()
		must(t, err)
		public, err := pair.PublicKey()
		must(t, err)
		return pair, public
	}
	operator, operatorID := newKey(nkeys.CreateOperator)
	account, accountID := newKey(nkeys.CreateAccount)
	user, userID := newKey(nkeys.CreateUser)
	accountJWT, err := jwt.NewAccountClaims(accountID).Encode(operator)
	must(t, err)
	userJWT, err := jwt.NewUserClaims(userID).Encode(account)
	must(t, err)
	seed, err := user.Seed()
	must(t, err)
	file, err := jwt.FormatUserConfig(userJWT, seed)
	must(t, err)
	accounts := &server.MemAccResolver{}
	must(t, accounts.Store(accountID, accountJWT))
	return newBus(t, &server.Options{TrustedKeys: []string{operatorID}, AccountResolver: accounts}, nats.UserJWTAndSeed(userJWT, string(seed))), string(file)
}

func TestEveryWayToConnect(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-of-the-bus"
	certPEM, keyPEM := harness.Certificate(t, time.Now().Add(time.Hour))
	pair, err := tls.X509KeyPair([]byte(certPEM), []byte(keyPEM))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)

	plain := newBus(t, &server.Options{Username: "ann", Password: secret}, nats.UserInfo("ann", secret))
	secure := newBus(t, &server.Options{Authorization: secret, TLS: true, TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}},
		nats.Token(secret), nats.Secure(&tls.Config{RootCAs: roots, ServerName: "localhost"}))
	signed, creds := withOperator(t)
	password, token := "user: ann, password: "+secret, "token: "+secret

	ways := []struct {
		name, url, keys string
		bus             *bus
		failure         string
	}{
		{"tcp", plain.ClientURL(), password, plain, ""},
		{"ws", plain.WebsocketURL() + "/nats", password, plain, ""},
		{"tls", secure.ClientURL(), token + ", ca_file: ca.pem", secure, ""},
		{"wss", secure.WebsocketURL(), token + ", ca_file: ca.pem", secure, ""},
		{"creds", signed.ClientURL(), "creds_file: user.creds", signed, ""},
		{"creds-crlf", signed.WebsocketURL(), "creds_file: crlf.creds", signed, ""},
		{"wrong", plain.ClientURL(), password + "-not", nil, "refused Postern's credentials"},
		{"none", plain.WebsocketURL(), "", nil, "Check user and password"},
		{"untrusted", secure.ClientURL(), token, nil, "set ca_file"},
		{"untrusted-wss", secure.WebsocketURL(), token, nil, "set ca_file"},
		{"no-tls", strings.Replace(plain.ClientURL(), "nats:", "tls:", 1), password, nil, "scheme and port"},
		{"other-port", strings.Replace(plain.ClientURL(), "nats:", "ws:", 1), password, nil, "scheme and port"},
		{"no-file", signed.ClientURL(), "creds_file: missing.creds", nil, "Check creds_file"},
		{"away", "nats://" + harness.FreeAddr(t), "", nil, "Check that it is running"},
	}
	config := "upstreams:\n"
	for _, way := range ways {
		config += fmt.Sprintf("  %s: {type: nats, prefix: %[1]s_, url: %q, subjects: [a.*], %s}\n", way.name, way.url, way.keys)
	}
	s := harness.Start(t, harness.Options{
		Config: config,
		Files:  map[string]string{"ca.pem": certPEM, "user.creds": creds, "crlf.creds": strings.ReplaceAll(creds, "\n", "\r\n")},
	})
	session := s.Connect(harness.Client{})
	for _, way := range ways {
		tool := way.name + "_capture_messages"
		if way.bus == nil {
			expectFailure(t, harness.Call(t, session, tool, `{"subject":"a.*"}`), way.failure)
			continue
		}
		got := way.bus.capture(session, tool, "a.*", "a.b", secret)
		if got.Count != 1 || way.bus != signed && string(got.Messages[0].Payload) != redacted {
			t.Errorf("%s captured %+v", way.name, got)
		}
	}
	if strings.Contains(s.Log()+fmt.Sprint(s.Audit("")), secret) {
		t.Error("the secret is in a log")
	}
}

func TestEachCallerHasItsOwnPermissions(t *testing.T) {
	t.Parallel()
	public := &server.Permissions{Subscribe: &server.SubjectPermission{Allow: []string{"public.>"}}}
	b := newBus(t, &server.Options{
		Users:      []*server.User{{Username: "anon", Permissions: public}, {Username: "ops", Password: "password-of-ops"}},
		NoAuthUser: "anon",
	}, nats.UserInfo("ops", "password-of-ops"))
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		upstreams:
		  bus:
		    type: nats
		    url: %s
		    subjects: [">"]
		    logins: [{callers: ["token:ops-*", "group:on-call", "email:ann@example.com"], user: ops, password: password-of-ops}]`, b.WebsocketURL())})

	other := s.Connect(harness.Client{Token: s.Token("not-ops-1")})
	expectFailure(t, harness.Call(t, other, "capture_messages", `{"subject":"internal.>"}`), `subscribe to "internal.>"`, "permissions")
	if got := b.capture(other, "capture_messages", "public.>", "public.a", "1"); got.Count != 1 {
		t.Errorf("captured %+v", got)
	}
	for _, token := range []string{s.Token("ops-1"), s.Token("pager", "--group", "on-call")} {
		if got := b.capture(s.Connect(harness.Client{Token: token}), "capture_messages", "internal.>", "internal.a", "1"); got.Count != 1 {
			t.Errorf("captured %+v", got)
		}
	}
}
