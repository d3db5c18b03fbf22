package oauth

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	// unusedClientsStay is how long a registration waits for its first sign-in.
	unusedClientsStay = 7 * 24 * time.Hour
	maxRedirectURIs   = 20
	maxKeptBytes      = 8 << 10 // of a registration, since strangers can store thousands
	maxNameLength     = 200
	byteOrderMark     = "\ufeff"
)

// description is a client's account of itself (RFC 7591), in a registration or a document.
type description struct {
	Name          string         `json:"client_name,omitempty"`
	RedirectURIs  []string       `json:"redirect_uris"`
	GrantTypes    []string       `json:"grant_types"`
	ResponseTypes []string       `json:"response_types"`
	AuthMethod    string         `json:"token_endpoint_auth_method"`
	JWKSURI       string         `json:"jwks_uri,omitempty"`
	JWKS          jsontext.Value `json:"jwks,omitempty"`

	// These are repeated in the answer, and neither kept nor shown.
	Scope           string   `json:"scope,omitempty"`
	ApplicationType string   `json:"application_type,omitempty"`
	ClientURI       string   `json:"client_uri,omitempty"`
	LogoURI         string   `json:"logo_uri,omitempty"`
	TermsURI        string   `json:"tos_uri,omitempty"`
	PolicyURI       string   `json:"policy_uri,omitempty"`
	Contacts        []string `json:"contacts,omitempty"`
	SoftwareID      string   `json:"software_id,omitempty"`
	SoftwareVersion string   `json:"software_version,omitempty"`
}

type registration struct {
	ClientID      string `json:"client_id"`
	IssuedAt      int64  `json:"client_id_issued_at"`
	Secret        string `json:"client_secret,omitempty"`
	SecretExpires *int64 `json:"client_secret_expires_at,omitempty"`
	description
}

var errRedirectURI = errors.New("redirect URI")

func (x *exchange) register() error {
	var answer registration
	body, err := x.readBody()
	if err != nil {
		return err
	}
	mistake := decodeJSON(body, &answer.description)
	if mistake == nil {
		mistake = answer.complete(methodBasic)
	}
	if mistake == nil {
		mistake = answer.checkSize()
	}
	if errors.Is(mistake, errRedirectURI) {
		return badRequest(invalidRedirectURI, "bad-redirect-uri", "The client cannot be registered: %v.", mistake)
	}
	if mistake != nil {
		return badRequest(invalidClientMetadata, "bad-metadata", "The client cannot be registered: %v.", mistake)
	}
	err = x.guard.Throttle.Count(x.ctx, policy.LoginInput{Kind: auth.KindRegister, Address: x.address, Client: policy.Client{Name: answer.Name}})
	if err != nil {
		return err
	}

	client := answer.client(registeredPrefix+rand.Text(), store.OriginRegistered)
	client.Created = time.Now()
	client.Expires = client.Created.Add(unusedClientsStay)
	answer.ClientID, answer.IssuedAt = client.ID, client.Created.Unix()
	if client.AuthMethod == methodBasic || client.AuthMethod == methodPost {
		answer.Secret, answer.SecretExpires = auth.NewSecret(secretPrefix), new(int64)
		client.SecretHash = auth.HashSecret(answer.Secret)
	}
	if err := x.store.AddClient(x.ctx, client); err != nil {
		return err
	}
	return x.writeJSON(http.StatusCreated, answer)
}

// decodeJSON words its errors for the author of the text.
func decodeJSON(text []byte, value any) error {
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte(byteOrderMark)), value)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.JSONPointer != "" {
		return fmt.Errorf("%.100s has the wrong type", wrong.JSONPointer[1:])
	}
	if err != nil {
		return errors.New("it is not one JSON object with each key once")
	}
	return nil
}

// complete fills in the defaults, drops the grants that Postern does not give
// to such a client, and refuses what cannot work.
func (d *description) complete(defaultMethod string) error {
	supported := []string{grantCode, grantRefresh}
	if len(d.GrantTypes) > 0 {
		supported = slices.DeleteFunc(supported, func(grant string) bool { return !slices.Contains(d.GrantTypes, grant) })
	}
	d.GrantTypes, d.AuthMethod = supported, cmp.Or(d.AuthMethod, defaultMethod)
	d.Name = strings.Join(strings.FieldsFunc(d.Name, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if d.JWKS.Kind() == 'n' {
		d.JWKS = nil
	}
	switch {
	case !slices.Contains(d.GrantTypes, grantCode):
		return errors.New("grant_types must include authorization_code; an agent that uses client_credentials is made by an administrator, with `postern client create`")
	case len(d.ResponseTypes) > 0 && !slices.Contains(d.ResponseTypes, "code"):
		return errors.New("response_types must include code")
	case len(d.RedirectURIs) == 0:
		return fmt.Errorf("it needs at least one %w in redirect_uris", errRedirectURI)
	case utf8.RuneCountInString(d.Name) > maxNameLength:
		return fmt.Errorf("client_name is longer than %d characters", maxNameLength)
	case !slices.Contains(authMethods, d.AuthMethod):
		return fmt.Errorf("token_endpoint_auth_method must be one of %s", strings.Join(authMethods, ", "))
	case d.AuthMethod == methodJWT && d.JWKSURI == "" && d.JWKS == nil:
		return errors.New("private_key_jwt needs jwks_uri or jwks")
	case d.JWKSURI != "" && !isFetchable(d.JWKSURI):
		return errors.New("jwks_uri must be an https URL")
	}
	d.ResponseTypes = []string{"code"}
	if d.JWKS != nil {
		if err := checkJWKS(d.JWKS); err != nil {
			return err
		}
	}
	return checkRedirectURIs(d.RedirectURIs)
}

// checkSize measures with the store's escapes, which make a character up to six.
func (d *description) checkSize() error {
	kept, err := json.Marshal([]any{d.RedirectURIs, d.JWKSURI, d.JWKS}, jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))
	if err == nil && len(kept) > maxKeptBytes {
		return fmt.Errorf("its redirect_uris and keys take more than %d KiB; give fewer, or publish the keys at a jwks_uri", maxKeptBytes>>10)
	}
	return err
}

func (d *description) client(id, origin string) store.Client {
	return store.Client{ID: id, Origin: origin, Name: d.Name, ClientMetadata: store.ClientMetadata{
		RedirectURIs: d.RedirectURIs, GrantTypes: d.GrantTypes, AuthMethod: d.AuthMethod, JWKSURI: d.JWKSURI, JWKS: []byte(d.JWKS),
	}}
}

func checkRedirectURIs(uris []string) error {
	if len(uris) > maxRedirectURIs {
		return fmt.Errorf("it has more than %d %ws", maxRedirectURIs, errRedirectURI)
	}
	for _, uri := range uris {
		if err := checkRedirectURI(uri); err != nil {
			return fmt.Errorf("the %w %.100q is refused: %w", errRedirectURI, uri, err)
		}
	}
	return nil
}

func isFetchable(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "https" && hasPlainHost(u) && u.User == nil &&
		len(address) <= maxURLBytes && isPlainURL(address) && !strings.Contains(address, "#")
}
