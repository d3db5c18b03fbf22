package doctor

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const (
	base     = "https://mcp.example"
	endpoint = base + "/mcp"
	idp      = "https://id.example/realm"
	otherIDP = "https://other.example"
	secret   = "s3cret/of+the client"

	// Routes are a host and a path.
	mcpRoute      = "mcp.example/mcp"
	resourceRoute = "mcp.example" + resourceWellKnown + "/mcp"
	issuerRoute   = "id.example/realm" + openIDWellKnown
	tokenRoute    = "id.example/token"
	keysRoute     = "id.example/keys"
)

type object = map[string]any

// world is a healthy MCP server and its identity providers, for a test to break.
// Its names and addresses are made up: all are served by one listener on loopback.
type world struct {
	Options
	t           *testing.T
	addresses   []string
	certificate *x509.Certificate
	plain       bool // serve without TLS
	routes      map[string]http.HandlerFunc
	resource    object
	issuer      object
	claims      object
	signer      jose.SigningKey
	otherKey    jose.JSONWebKey
	app         *mcp.Server
	appHandler  http.Handler

	mu       sync.Mutex
	requests []*http.Request
}

func newKey(id string) jose.JSONWebKey {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // crypto/rand never fails
	return jose.JSONWebKey{Key: key, KeyID: id}
}

func reply(status int, body any, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // the doctor may have hung up
	}
}

func page(status int) http.HandlerFunc {
	return reply(status, "<html>", "Content-Type", "text/html")
}

func challenge(metadataURL string) http.HandlerFunc {
	return reply(401, object{}, "WWW-Authenticate", `Bearer resource_metadata="`+metadataURL+`"`)
}

func newWorld(t *testing.T) *world {
	key := newKey("k1")
	w := &world{
		t: t, Options: Options{URL: endpoint, ClientID: "agent", ClientSecret: secret, Timeout: harness.Patience},
		addresses: []string{"192.0.2.1"},
		certificate: &x509.Certificate{
			NotBefore: time.Now().Add(-80 * 24 * time.Hour), NotAfter: time.Now().Add(60 * 24 * time.Hour),
			DNSNames: []string{"mcp.example", "id.example", "other.example"},
		},
		resource: object{"resource": endpoint, "authorization_servers": []string{idp}},
		issuer: object{
			"issuer": idp, "token_endpoint": "https://" + tokenRoute, "jwks_uri": "https://" + keysRoute,
			"authorization_endpoint": idp + "/authorize", "registration_endpoint": idp + "/register",
			"grant_types_supported": []string{"authorization_code", "client_credentials"}, "code_challenge_methods_supported": []string{"S256"},
		},
		claims:   object{"iss": idp, "sub": "agent", "aud": endpoint, "exp": time.Now().Add(time.Hour).Unix(), "scope": "mcp:read"},
		signer:   jose.SigningKey{Algorithm: jose.ES256, Key: key},
		otherKey: newKey("k2"),
		app:      mcp.NewServer(&mcp.Implementation{Name: "app", Version: "1"}, &mcp.ServerOptions{PageSize: 1}),
	}
	w.addTool("read")
	w.addTool("write")
	w.appHandler = harness.BothEras(w.app)
	w.routes = map[string]http.HandlerFunc{
		mcpRoute:                         w.guarded(challenge("https://"+resourceRoute), w.serveApp),
		resourceRoute:                    reply(200, w.resource),
		issuerRoute:                      reply(200, w.issuer),
		keysRoute:                        reply(200, object{"keys": []any{key.Public()}}),
		tokenRoute:                       w.serveToken,
		"other.example" + oauthWellKnown: reply(200, object{"issuer": otherIDP, "token_endpoint": otherIDP + "/token", "jwks_uri": otherIDP + "/keys"}),
		"other.example/keys":             reply(200, object{"keys": []any{w.otherKey.Public()}}),
	}
	return w
}

func (w *world) addTool(name string) {
	w.app.AddTool(&mcp.Tool{Name: name, InputSchema: object{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		w.t.Error("the doctor called a tool")
		return nil, errors.ErrUnsupported
	})
}

// onList replaces the app's answer to tools/list.
func (w *world) onList(result *mcp.ListToolsResult, err error) {
	w.app.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				return result, err
			}
			return next(ctx, method, request)
		}
	})
}

func (w *world) guarded(without, with http.HandlerFunc) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			without(out, r)
		} else {
			with(out, r)
		}
	}
}

// withoutToken and withToken each replace one side of the endpoint.
func (w *world) withoutToken(handler http.HandlerFunc) {
	w.routes[mcpRoute] = w.guarded(handler, w.routes[mcpRoute])
}

func (w *world) withToken(handler http.HandlerFunc) {
	w.routes[mcpRoute] = w.guarded(w.routes[mcpRoute], handler)
}

func (w *world) serveApp(out http.ResponseWriter, r *http.Request) {
	r = r.Clone(r.Context())
	r.Host = "localhost" // on loopback, the SDK takes no other
	w.appHandler.ServeHTTP(out, r)
}

func (w *world) serveToken(out http.ResponseWriter, r *http.Request) {
	_, basic, _ := r.BasicAuth()
	if basic != url.QueryEscape(secret) && r.PostFormValue("client_secret") != secret || r.PostFormValue("grant_type") != "client_credentials" {
		reply(401, object{"error": "invalid_client"})(out, r)
		return
	}
	reply(200, object{"access_token": w.token(), "token_type": "Bearer"})(out, r)
}

func (w *world) token() string {
	signer, err := jose.NewSigner(w.signer, nil)
	if err != nil {
		w.t.Error(err)
		return ""
	}
	token, err := jwt.Signed(signer).Claims(w.claims).Serialize()
	if err != nil {
		w.t.Error(err)
	}
	return token
}

func (w *world) useBearer(token string) {
	w.ClientID, w.ClientSecret, w.Bearer = "", "", token
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm() // most requests have none
	w.mu.Lock()
	w.requests = append(w.requests, r.Clone(context.Background()))
	w.mu.Unlock()
	host, _, _ := strings.Cut(r.Host, ":")
	if handler := w.routes[host+r.URL.Path]; handler != nil {
		handler(out, r)
	} else {
		http.NotFound(out, r)
	}
}

// authorized returns the requests to a route that carried a credential.
func (w *world) authorized(route string) (found []*http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.requests {
		if r.Host+r.URL.Path == route && (r.Header.Get("Authorization") != "" || r.PostForm.Has("client_secret")) {
			found = append(found, r)
		}
	}
	return found
}

func (w *world) start() *httptest.Server {
	server := httptest.NewUnstartedServer(w)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	w.t.Cleanup(server.Close)
	if w.plain {
		server.Start()
		return server
	}
	key := newKey("").Key.(*ecdsa.PrivateKey)
	der, err := x509.CreateCertificate(rand.Reader, w.certificate, w.certificate, key.Public(), key)
	if err != nil {
		w.t.Fatal(err)
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.StartTLS()
	if w.Roots == nil {
		w.Roots = x509.NewCertPool()
		w.Roots.AddCert(server.Certificate())
	}
	return server
}

func (w *world) run() *Report {
	server := w.start()
	if w.Resolve == nil {
		w.Resolve = func(context.Context, string, string) (found []netip.Addr, _ error) {
			for _, address := range w.addresses {
				found = append(found, netip.MustParseAddr(address))
			}
			return found, nil
		}
	}
	if w.Dial == nil {
		w.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			switch host, _, _ := net.SplitHostPort(address); host {
			case "192.0.2.1", "10.0.0.1", "127.0.0.1", "id.example", "other.example":
				return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
			}
			return nil, fmt.Errorf("dial %s: connection refused", address)
		}
	}
	report, err := Run(w.t.Context(), w.Options)
	if err != nil {
		w.t.Fatal(err)
	}
	return report
}

// outline has a letter for each step's status, and then the findings' codes, with ? after a warning.
func outline(report *Report) string {
	var letters, codes string
	for _, step := range report.Steps {
		if step.Name == "token" {
			letters += " "
		}
		letters += map[Status]string{Pass: "p", Fail: "F", NotReached: "-"}[step.Status]
		for _, finding := range step.Findings {
			if codes += " " + finding.Code; finding.Warning {
				codes += "?"
			}
		}
	}
	return letters + codes
}
