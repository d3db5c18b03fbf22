package openapi

import (
	"fmt"
	"net/http"

	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

// Route is an operation that is written by hand. A POST, PUT or PATCH takes any JSON as its body.
type Route struct {
	Name, Method string
	// Path has a required argument for each {name}, also in its query, and optional ones for {?a,b}.
	Path        string
	Description string
}

// CheckPath reports what is wrong with a route's path.
func CheckPath(path string) error {
	_, err := parseTemplate(path)
	return err
}

// documentOf lets routes take the same way as any document's operations.
func documentOf(routes []Route) *tree.Node {
	paths := tree.NewMap()
	for i, route := range routes {
		op := tree.NewMap().Set("operationId", tree.NewString(route.Name)).Set("summary", tree.NewString(route.Description))
		if route.Method == http.MethodPost || route.Method == http.MethodPut || route.Method == http.MethodPatch {
			op.Set("requestBody", tree.NewMap().Set("description", tree.NewString("Sent as JSON.")))
		}
		// A fragment is never sent, and keeps apart two routes that have one path.
		paths.Set(fmt.Sprintf("%s#%d", route.Path, i), tree.NewMap().Set(route.Method, op))
	}
	return tree.NewMap().Set("paths", paths)
}
