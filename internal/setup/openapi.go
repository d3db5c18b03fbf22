package setup

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream/openapi"
)

// usualDocuments is where FastAPI, Gitea, Spring, ASP.NET and others keep theirs.
var usualDocuments = []string{"openapi.json", "openapi.yaml", "swagger.json", "swagger.v1.json", "v3/api-docs", "swagger/v1/swagger.json"}

// addDocument adds a REST app, if its OpenAPI document is at the address.
func (p *Plan) addDocument(ctx context.Context, address *url.URL, token string) (found bool, err error) {
	summary, found := p.probeDocument(ctx, address.String(), bearer(token))
	if !found {
		return false, nil
	}
	secrets, err := newSecretFinder()
	if err != nil {
		return true, err
	}
	product, _, _ := strings.Cut(strings.ToLower(summary.Title), " ")
	entry := upstream{name: p.freeName(product), kind: "openapi", url: config.Escape(address.Scheme + "://" + address.Host + summary.BasePath)}
	entry.document = p.literal(entry.name, "DOCUMENT", address.String(), secrets.inURL(ctx, address.String()))
	if summary.Header != "" && token == "" {
		if token, err = p.Ask.Secret("The token that Postern should give " + address.Host + ". Leave it empty for none"); err != nil {
			return true, err
		}
		if token == "" {
			p.note("%s takes a credential, and Postern has none. Put one in the variable %s, and run this again.", entry.name, tokenVariable)
		}
	}
	if token != "" {
		header := cmp.Or(summary.Header, "Authorization")
		if header == "Authorization" {
			token = bearer(token).Get(header)
		}
		entry.headers = map[string]string{header: p.keep(entry.name, header, token)}
	}
	p.upstreams = append(p.upstreams, entry)
	p.note("Clients get all %d operations below %s. To offer fewer, set `operations`.", summary.Operations, entry.url)
	return true, nil
}

func (p *Plan) probeDocument(ctx context.Context, address string, header http.Header) (openapi.Summary, bool) {
	response, err := p.request(ctx, http.MethodGet, address, header, "")
	if err != nil {
		return openapi.Summary{}, false
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || isStream(response) {
		return openapi.Summary{}, false
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, openapi.MaxDocumentBytes)) // a part is no document
	return openapi.Recognize(text)
}
