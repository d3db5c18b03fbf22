package mcp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp/internal/stdio"
)

// inProcess runs an adapter's server as if it were a child.
func inProcess(server *sdk.Server) func() (*stdio.Process, error) {
	return func() (*stdio.Process, error) {
		serverIn, in := io.Pipe()
		out, serverOut := io.Pipe()
		// The proxy has already bounded each request.
		transport := &sdk.IOTransport{Reader: serverIn, Writer: serverOut, MaxLineLength: -1}
		session, err := server.Connect(context.Background(), transport, nil)
		if err != nil {
			return nil, err
		}
		return &stdio.Process{In: in, Out: out, Stop: sync.OnceValue(func() error {
			in.Close()
			out.Close()
			_ = session.Close()
			return errors.New("its adapter stopped")
		})}, nil
	}
}

// surviving keeps an adapter's panic from ending the server. Its value is not logged, since it may quote a secret.
func surviving(log *slog.Logger) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
			defer func() {
				if recover() != nil {
					log.Error("an adapter crashed on a request", "method", method, "stack", string(debug.Stack()))
					result, err = nil, &jsonrpc.Error{Code: wire.CodeInternal, Message: "The adapter crashed on this request, which may have run. Postern's log has the stack."}
				}
			}()
			return next(ctx, method, request)
		}
	}
}

func withCall(meta wire.Object, from *upstream.Client) wire.Object {
	call, _ := json.Marshal(from.Call, jsontext.AllowInvalidUTF8(true)) // its attributes are valid JSON
	return meta.With(upstream.CallKey, call)
}
