package harness

import (
	"fmt"
	"net/http"
)

// Only2026 refuses the 2025 revisions, as an app that has dropped them would.
func Only2026(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= Revision2026 {
			next.ServeHTTP(w, r)
			return
		}
		refuse(w, `{"code":-32022,"message":"Unsupported protocol version","data":{"supported":["2026-07-28"],"requested":""}}`)
	})
}

// Only2025 refuses 2026-07-28, as the SDKs that came before it do.
func Only2025(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") < Revision2026 {
			next.ServeHTTP(w, r)
			return
		}
		refuse(w, `{"code":-32000,"message":"Bad Request: Unsupported protocol version"}`)
	})
}

func refuse(w http.ResponseWriter, rpcError string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":null,"error":%s}`, rpcError)
}
