package idp

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/policy"
)

// claims is a token's payload, whose shape each provider chooses.
type claims map[string]json.RawMessage

// Claims that stay out of input.caller.attributes: those that differ with every
// token, and Supabase's user_metadata, which users write themselves.
var notAttributes = []string{"exp", "iat", "nbf", "jti", "nonce", "at_hash", "c_hash", "s_hash", "user_metadata"}

// text is the first of the named claims that is a string, and not empty.
func (c claims) text(names ...string) string {
	for _, name := range names {
		var text string
		if json.Unmarshal(c[name], &text) == nil && text != "" {
			return text
		}
	}
	return ""
}

// find follows a dotted path. A claim's own name may have dots in it, so
// every dot is tried both ways.
func (c claims) find(path string) json.RawMessage {
	if value, ok := c[path]; ok {
		return value
	}
	for i, char := range path {
		var inner claims
		if char == '.' && json.Unmarshal(c[path[:i]], &inner) == nil {
			if value := inner.find(path[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// list reads a claim that is one string, a list of strings, or absent.
func (c claims) list(path string) (list []string, ok bool) {
	value := c.find(path)
	if value == nil || json.Unmarshal(value, &list) == nil {
		return list, true
	}
	var one string
	if json.Unmarshal(value, &one) != nil {
		return nil, false
	}
	return []string{one}, true
}

func (c claims) scopes() []string {
	scope, _ := c.list("scope")
	scp, _ := c.list("scp")
	return strings.Fields(strings.Join(slices.Concat(scope, scp), " "))
}

func (c claims) client() string {
	return c.text("client_id", "azp", "cid", "appid")
}

// caller maps what access tokens and ID tokens have in common.
func (i *Issuer) caller(c claims) (policy.Caller, error) {
	subject := c.text(i.SubjectClaim)
	if subject == "" {
		return policy.Caller{}, fmt.Errorf("it has no %s claim to name the caller by", i.SubjectClaim)
	}
	// Taking unreadable groups for none would slip past a rule that denies by group.
	groups, ok := c.list(i.GroupsClaim)
	if !ok {
		return policy.Caller{}, fmt.Errorf("its %s claim is not a list of names; mend groups_claim", i.GroupsClaim)
	}
	attributes := maps.Clone(c)
	for _, name := range notAttributes {
		delete(attributes, name)
	}
	caller := policy.Caller{ID: "oidc:" + i.URL + "#" + subject, Via: "oidc", Subject: subject, Groups: groups}
	if verified := string(c["email_verified"]); verified == "" || verified == "true" || strings.EqualFold(verified, `"true"`) {
		caller.Email = c.text("email")
	}
	var err error
	caller.Attributes, err = json.Marshal(attributes)
	return caller, err
}
