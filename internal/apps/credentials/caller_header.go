package credentials

import (
	"encoding/json"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
)

const callerLife = time.Minute

// CallerHeader is a signed header that tells an upstream who called.
type CallerHeader struct {
	Name   string `yaml:"name"` // defaults to Postern-Caller
	Secret string `yaml:"secret"`
}

const minCallerSecret = 32 // RFC 7518 section 3.2, for HS256

// Check implements [config.Section].
func (h *CallerHeader) Check(at config.Position) {
	if h.Name == "" {
		h.Name = "Postern-Caller"
	}
	config.CheckHeader(h.Name, "", at.Key("name"))
	if len(h.Secret) < minCallerSecret {
		at.Key("secret").Fail("this needs at least %d characters; make one with `openssl rand -hex 32`", minCallerSecret)
	}
}

type callerClaims struct {
	jwt.Claims
	CallID     string          `json:"call_id"`
	Email      string          `json:"email,omitempty"`
	ClientID   string          `json:"client_id,omitempty"`
	ClientName string          `json:"client_name,omitempty"`
	Attributes json.RawMessage `json:"attributes,omitempty"`
}

func signCaller(audience, secret string, call *upstream.Call) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(secret)}, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return "", err
	}
	now := time.Now()
	payload, err := json.Marshal(callerClaims{
		Claims: jwt.Claims{
			Issuer: "postern", Subject: call.Caller, Audience: jwt.Audience{audience},
			IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(callerLife)),
		},
		CallID: call.ID, Email: call.Email, ClientID: call.ClientID, ClientName: call.ClientName, Attributes: call.Attributes,
	})
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}
