package idp

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/selector"
)

const google = "https://accounts.google.com"

// verifiedEmail is the address in a claim, unless the provider doubts it. Entra does that in xms_edov.
func (c claims) verifiedEmail(path string) string {
	for _, name := range []string{"email_verified", "xms_edov"} {
		if said := c[name]; said != nil && !slices.Contains([]string{"true", "1"}, strings.ToLower(strings.Trim(string(said), `"`))) {
			return ""
		}
	}
	if addresses, _ := c.list(path); len(addresses) > 0 {
		return addresses[0]
	}
	return ""
}

// TrustedEmail is a person's address as policy sees it: in lower case, and
// empty if the provider cannot vouch that the person still has it.
//
// Anyone can make a private Google account on a work address, and keeps it after
// leaving. Google answers only for Gmail, and for the domain that it names in hd:
// https://developers.google.com/identity/gsi/web/guides/verify-google-id-token
func TrustedEmail(issuer, address string, attributes json.RawMessage) string {
	address = selector.Lower(address)
	if issuer != google {
		return address
	}
	var all claims
	_ = json.Unmarshal(attributes, &all) // then there is no hd
	for _, domain := range []string{"gmail.com", "googlemail.com", selector.Lower(all.text("hd"))} {
		if strings.HasSuffix(address, "@"+domain) {
			return address
		}
	}
	return ""
}
