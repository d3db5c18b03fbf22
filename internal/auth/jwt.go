package auth

import (
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"
)

// ClaimedIssuer is the iss of a JWT, before any check, or "" if token is none.
// It only chooses whose keys to check it with.
func ClaimedIssuer(token string) string {
	if strings.Count(token, ".") != 2 {
		return ""
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	var claims struct {
		Issuer string `json:"iss"`
	}
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	return claims.Issuer
}
