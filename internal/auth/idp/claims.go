package idp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/postern-mcp/postern/policy"
)

// claims is a token's payload, whose shape each provider chooses.
type claims map[string]json.RawMessage

// Claims that stay out of input.caller.attributes: those that differ with every
// token, and Supabase's user_metadata, which users write themselves.
var notAttributes = []string{"exp", "iat", "nbf", "jti", "nonce", "at_hash", "c_hash", "s_hash", "user_metadata"}

// text is the first of the named claims that is a string or a number, and not empty.
func (c claims) text(paths ...string) string {
	for _, path := range paths {
		if text := textOf(c.find(path)); text != "" {
			return text
		}
	}
	return ""
}

func textOf(value json.RawMessage) string {
	var text string
	var number json.Number
	if json.Unmarshal(value, &text) != nil && json.Unmarshal(value, &number) == nil {
		return number.String()
	}
	return text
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

// groups also reads the other shapes that providers give them. Text is never
// split at commas or spaces, since a group's name may hold those.
func (c claims) groups(path string) (names []string, ok bool) {
	value := c.find(path)
	if json.Unmarshal([]byte(textOf(value)), &names) == nil && names != nil {
		return names, true // a list written out as text, by a provider whose custom claims are all text
	}
	if names, ok = c.list(path); ok {
		return names, true
	}
	var roles map[string]map[string]string // Zitadel: each role, with the organizations that grant it
	if json.Unmarshal(value, &roles) == nil {
		return slices.Sorted(maps.Keys(roles)), true
	}
	var members []json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return nil, false
	}
	for _, member := range members {
		// Objects are SCIM's form: https://www.rfc-editor.org/rfc/rfc9068#section-2.2.3.1
		var fields claims
		_ = json.Unmarshal(member, &fields) // anything else has no fields
		name := cmp.Or(textOf(member), fields.text("name", "display", "value", "id"))
		if name == "" {
			return nil, false
		}
		if names = append(names, name); fields.text("value") != "" {
			names = slices.Compact(append(names, fields.text("value")))
		}
	}
	return names, true
}

// words reads scopes from claims that are text or lists.
func (c claims) words(paths ...string) (words []string) {
	for _, path := range paths {
		list, _ := c.list(path)
		words = append(words, strings.FieldsFunc(strings.Join(list, " "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
	}
	return words
}

func (c claims) scopes() []string { return c.words("scope", "scp") }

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
	groups, ok := c.groups(i.GroupsClaim)
	if !ok {
		return policy.Caller{}, fmt.Errorf("its %s claim is not a list of names; mend groups_claim", i.GroupsClaim)
	}
	kept := maps.Clone(c)
	for _, name := range notAttributes {
		delete(kept, name)
	}
	attributes, err := json.Marshal(kept)
	return policy.Caller{
		ID: "oidc:" + i.URL + "#" + subject, Via: "oidc", Subject: subject, Groups: groups, Attributes: attributes,
		Email: TrustedEmail(i.URL, c.verifiedEmail(i.EmailClaim), attributes),
	}, err
}

// AccountName is how a person would know their account. It is for showing only.
func AccountName(caller policy.Caller) string {
	var all claims
	_ = json.Unmarshal(caller.Attributes, &all) // then the subject will do
	if name := all.text("email", "preferred_username", "login"); caller.Email == "" && name != "" {
		return fmt.Sprintf("%s (%.200s)", caller.Subject, name)
	}
	return cmp.Or(caller.Email, caller.Subject)
}
