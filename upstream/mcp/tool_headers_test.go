package mcp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestAToolWithAnInvalidHeaderAnnotation(t *testing.T) {
	const valid = `{"name":"valid","inputSchema":{"properties":{"x-mcp-header":{"default":{"x-mcp-header":1}},"a":{"properties":{"b":{"type":"integer","x-mcp-header":"B"}}}}}}`
	var asListed, mended []string
	for i, schema := range []string{ // what is between the bars is invalid
		`{"properties":{"a":{"type":"string"|,"x-mcp-header":""|}}}`,
		`{"properties":{"a":{"type":"string"|,"x-mcp-header":"My Region"|}}}`,
		`{"properties":{"a":{"type":"string"|,"x-mcp-header":true|}}}`,
		`{"properties":{"a":{"type":"array"|,"x-mcp-header":"A"|}}}`,
		`{"properties":{"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"string"|,"x-mcp-header":"a"|}}}`,
		`{"anyOf":[{"properties":{"a":{"type":"string"|,"x-mcp-header":"A"|}}}]}`,
		`{"$defs":{"a":{"type":"string"|,"x-mcp-header":"A"|}}}`,
		`{"type":"string"|,"x-mcp-header":"A"|}`,
	} {
		parts := strings.Split(fmt.Sprintf(`{"name":"t%d","inputSchema":%s}`, i, schema), "|")
		asListed, mended = append(asListed, strings.Join(parts, "")), append(mended, parts[0]+parts[2])
	}
	for _, revision := range []string{wire.Legacy, wire.Modern} {
		eachTransport(t, revision, func(t *testing.T, f *fixture, app *script) {
			app.answer(wire.ListTools, `{"tools":[`+valid+","+strings.Join(asListed, ",")+`]}`)
			want := "[" + valid + "," + strings.Join(mended, ",") + "]"
			_, overHTTP := f.transport.(*streamableTransport)
			leftOut := overHTTP && revision == wire.Modern
			if leftOut {
				want = "[" + valid + "]"
			}
			for _, kind := range clientKinds {
				equal(t, "the tools", string(f.client(kind, "ann", "{}").ask(wire.ListTools, `{}`).result().Get("tools")), want)
			}
			equal(t, "a warning", strings.Contains(f.logged.String(), "tool=t4 cause=\"two properties"), leftOut)
		})
	}
}
