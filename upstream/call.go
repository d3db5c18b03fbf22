package upstream

import (
	"context"
	"encoding/json"
	"net/http"
)

// Postern is the [Call.Caller] of what Postern asks for itself.
const Postern = "postern"

type (
	callKey    struct{}
	secretsKey struct{}
)

// WithSecrets names the changing credentials that went with an HTTP request.
func WithSecrets(ctx context.Context, secrets []string) context.Context {
	return context.WithValue(ctx, secretsKey{}, secrets)
}

// SecretsOf returns those credentials. The proxy may not know them, so the adapter masks them in the answer.
func SecretsOf(response *http.Response) []string {
	secrets, _ := response.Request.Context().Value(secretsKey{}).([]string)
	return secrets
}

// WithCall names the call for which an HTTP request is made, so that it gets that caller's credentials.
func WithCall(ctx context.Context, call *Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// CallOf returns what [WithCall] was given, or nil.
func CallOf(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// CallIn returns the [Call] in the _meta of a request that has reached an adapter.
func CallIn(meta map[string]any) (call Call, err error) {
	encoded, err := json.Marshal(meta[CallKey])
	if err == nil {
		err = json.Unmarshal(encoded, &call)
	}
	return call, err
}
