package doctor

import (
	"context"
	"net/netip"
	"slices"
)

// carrierNAT is also where VPNs such as Tailscale put their machines.
var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

// checkHosted only warns, since a server for local clients is not broken.
func (e *exam) checkHosted(context.Context) {
	if !slices.ContainsFunc(e.addresses, func(a netip.Addr) bool { return a.IsGlobalUnicast() && !a.IsPrivate() && !carrierNAT.Contains(a) }) {
		e.warn(privateAddress, "%s is not on the public internet, as seen from here.", e.endpoint.Hostname())
	}
	if port(e.endpoint) != "443" {
		e.warn(portNot443, "The endpoint is on port %s.", port(e.endpoint))
	}
	if e.advertised != nil {
		e.warn(publicURLMismatch, "The server was reached at %s, and advertises %s.", origin(e.endpoint), origin(e.advertised))
	}
	if len(e.issuers) > 0 {
		e.checkBrowserSignIn(e.issuers[0])
	}
	if len(e.step.Findings) == 0 {
		e.note("a public address, on port 443")
	}
}

func (e *exam) checkBrowserSignIn(first *issuer) {
	if first.AuthorizationEndpoint == "" {
		e.warn(noBrowserSignIn, "%s has no authorization_endpoint, so no person can sign in there.", first.Issuer)
		return
	}
	if !slices.Contains(first.CodeChallengeMethodsSupported, "S256") {
		e.warn(noPKCE, "%s does not advertise PKCE with S256.", first.Issuer)
	}
	// claude.ai uses its metadata document only as a public client.
	documents := first.ClientIDMetadataDocumentSupported && slices.Contains(first.TokenEndpointAuthMethodsSupported, "none")
	if first.RegistrationEndpoint == "" && !documents {
		e.warn(noRegistration, "%s has no registration_endpoint, and takes no metadata documents from public clients.", first.Issuer)
	}
}
