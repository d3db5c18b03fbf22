package upstream

import (
	"context"
	"encoding/json"
)

type callKey struct{}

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
