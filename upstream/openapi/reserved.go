package openapi

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

// These headers carry a credential, belong to a hop, say who the client is, or make an app run another method or path.
var ownHeaders = regexp.MustCompile(`^(?:accept|accept-encoding|authorization|connection|content-(?:encoding|length|type)|cookie|expect|forwarded|host|` +
	`http2-settings|keep-alive|max-forwards|te|trailer|transfer-encoding|upgrade|via|remote-(?:user|email|groups|name)|` +
	`(?:proxy|impersonate|x-forwarded|x-original|x-remote|x-auth-request|x-webauth)-.*|(?:x-real|x-client|true-client|cf-connecting)-ip|` +
	`x-(?:http-method|http-method-override|method-override|rewrite-url|host))$`)

// methodOverride, in a query or a body, makes Rails, Laravel and others run another method than policy saw.
const methodOverride = "_method"

// reserved is the parameters that no argument may set, by place and folded name.
type reserved map[[2]string]bool

func reservedNames(document *tree.Node, base *url.URL, options *Options) reserved {
	r := reserved{}
	add := func(in string, names ...string) {
		for _, name := range names {
			r[[2]string{in, fold(name)}] = true
		}
	}
	add(inHeader, options.CredentialHeaders...)
	add(inQuery, options.CredentialQuery...)
	add(inQuery, "access_token", methodOverride) // the first is RFC 6750's
	for name := range base.Query() {
		add(inQuery, name)
	}
	for _, scheme := range securitySchemes(document) {
		add(strings.ToLower(scheme.Get("in").Text()), scheme.Get("name").Text())
	}
	return r
}

func (r reserved) has(in, name string) bool {
	name = fold(name)
	return r[[2]string{in, name}] || in == inHeader && ownHeaders.MatchString(name)
}

var alike = strings.NewReplacer("_", "-", ".", "-", " ", "-")

// fold makes equal the names that some server takes for one: CGI and PHP change
// punctuation to _, others ignore case, and many read key[] as key.
func fold(name string) string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, " ["), "[")
	return alike.Replace(strings.ToLower(strings.TrimRight(name, "]")))
}

func securitySchemes(document *tree.Node) (schemes []*tree.Node) {
	for _, all := range []*tree.Node{document.Get("securityDefinitions"), document.Get("components", "securitySchemes")} {
		for _, written := range all.Members() {
			scheme, _ := document.Resolve(written) // a broken one names nothing
			schemes = append(schemes, scheme)
		}
	}
	return schemes
}
