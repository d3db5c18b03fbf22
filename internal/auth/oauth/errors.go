package oauth

import (
	"fmt"
	"net/http"

	"github.com/postern-mcp/postern/internal/auth"
)

// The error codes of RFC 6749, 7591 and 8707.
const (
	invalidRequest          = "invalid_request"
	invalidClient           = "invalid_client"
	invalidGrant            = "invalid_grant"
	invalidTarget           = "invalid_target"
	invalidRedirectURI      = "invalid_redirect_uri"
	invalidClientMetadata   = "invalid_client_metadata"
	unauthorizedClient      = "unauthorized_client"
	unsupportedGrantType    = "unsupported_grant_type"
	unsupportedResponseType = "unsupported_response_type"
	accessDenied            = "access_denied"
	temporarilyUnavailable  = "temporarily_unavailable"
)

func refusal(status int, code, reason, format string, args ...any) *auth.Refusal {
	return &auth.Refusal{Status: status, Code: code, Reason: reason, Description: fmt.Sprintf(format, args...)}
}

func badRequest(code, reason, format string, args ...any) *auth.Refusal {
	return refusal(http.StatusBadRequest, code, reason, format, args...)
}

func badClient(reason, format string, args ...any) *auth.Refusal {
	return refusal(http.StatusUnauthorized, invalidClient, reason, format, args...)
}
