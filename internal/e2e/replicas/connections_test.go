package replicas_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/accounttest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

func aCallersTokenIsRefreshedOnce(t *testing.T, cluster *pgtest.Cluster) {
	shop := accounttest.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "hello ", r.Header.Get(accounttest.PersonHeader))
	}))
	f := start(t, cluster.Database(t), setUp{config: fmt.Sprintf("\nupstreams:\n  shop: {type: openapi, url: %q, routes: {me: {get: /me}}, per_caller: {oauth: {}}}", shop.URL)})
	browser := forms.New(nil, f.balancer.URL)
	away := browser.Open(f.balancer.URL+"/oauth/connections").Submit("password", harness.Password).Submit("connect", "shop")
	if away.Leaves == nil {
		t.Fatal(away.Text())
	}
	page := browser.Open(shop.Allow(away.Leaves, "ann").String())

	shop.Expire("ann", false)
	a, b := f.connect(harness.Client{})
	var calls sync.WaitGroup
	for i := range 16 {
		calls.Go(func() {
			result, err := []*mcp.ClientSession{a, b}[i%2].CallTool(t.Context(), &mcp.CallToolParams{Name: "me"})
			if err != nil || !strings.Contains(harness.Text(result), "hello ann") {
				t.Errorf("got %v, %v", result, err)
			}
		})
	}
	if calls.Wait(); len(shop.Requests("/token")) != 2 {
		t.Errorf("the issuer got %v", shop.Requests("/token"))
	}

	page.Submit("end", "shop")
	for _, session := range []*mcp.ClientSession{a, b} {
		if rule := harness.Refusal(harness.Call(t, session, "me", nil)); rule != "sign-in-needed" || len(shop.Requests("/me")) != 16 {
			t.Errorf("after its end a call is refused by %q, and the app has had %d", rule, len(shop.Requests("/me")))
		}
	}
}
