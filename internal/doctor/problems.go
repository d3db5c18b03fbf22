package doctor

// problem is a kind of finding. Its code is stable, for scripts.
type problem struct {
	code, mend string
}

// problems lists them all, so that a test can see that each has been caused.
var problems []*problem

func define(code, mend string) *problem {
	problems = append(problems, &problem{code, mend})
	return problems[len(problems)-1]
}

// DNS and TLS.
var (
	nameUnknown       = define("name-unknown", "Check the spelling, and add an A or AAAA record with the server's address. A new record can take minutes to spread.")
	resolverFailed    = define("resolver-failed", "Check this machine's DNS settings, and the domain's name servers and DNSSEC.")
	unreachable       = define("unreachable", "Start the server, check the address and port that it listens on, and open that port in the firewall.")
	partlyUnreachable = define("partly-unreachable", "Remove the DNS record, or serve on that address too. Ignore this for an IPv6 address if this machine has no IPv6.")
	plainHTTP         = define("plain-http", "Use https://. Postern gets a certificate with --domain NAME, or with tls.acme in its configuration.")
	notTLS            = define("not-tls", "This port serves something else, probably plain HTTP. Check the port, or set up TLS on it.")
	tlsFailed         = define("tls-failed", "The server may have no certificate for this name yet. See its log: an ACME order needs port 443 or 80 open to the internet.")
	certExpired       = define("certificate-expired", "Renew the certificate, and see in the server's log why that did not happen. If the dates look right, check this machine's clock.")
	certExpiring      = define("certificate-expiring", "Renewal is overdue. See the server's log, or replace the certificate files.")
	certWrongName     = define("certificate-name", "Get a certificate for this name (in Postern, the host of public_url), or correct the DNS record if it leads to another server.")
	certUntrusted     = define("certificate-untrusted", "Serve the full chain from a public CA, not a staging one. For a private CA pass --ca-file; hosted clients will not trust it.")
)

// The 401 challenge.
var (
	noAnswer          = define("no-answer", "See the logs of the server and of any proxy in front of it. If it is only slow, raise --timeout.")
	redirected        = define("redirected", "Give clients the final URL, or serve this one directly: clients lose their token on a redirect.")
	notFound          = define("not-found", "Check the path, which is usually /mcp. Postern also answers 404 after `postern off`, and while it has no password, token or issuer.")
	botChallenge      = define("bot-challenge", "Exempt this host from the CDN's bot and AI-crawler rules. MCP clients cannot solve a challenge.")
	forbidden         = define("forbidden", "The server may not know itself by this name. In Postern, set public_url to this address; only a second name goes in policy.settings.hosts. Otherwise check the proxy's access rules.")
	serverError       = define("server-error", "See the server's log. 502 to 504 usually mean that a proxy cannot reach the app behind it.")
	throttled         = define("throttled", "Wait, and try again. Wrong passwords or secrets from this address may have used up its allowance.")
	notMCP            = define("not-mcp", "Give the URL of a Streamable HTTP endpoint, which usually ends in /mcp. An older /sse endpoint is not one.")
	noSignIn          = define("no-sign-in", "Unless it is meant to be public, put sign-in in front of it: postern serve --upstream URL.")
	challengeBare     = define("challenge-bare", `Send WWW-Authenticate: Bearer resource_metadata="URL" with the 401, and let any proxy pass it on. Without it clients have to guess.`)
	challengeRelative = define("challenge-relative", "Make resource_metadata an absolute URL.")
	getNotChallenged  = define("get-not-challenged", "Check the token before the method. After a 405, mcp-remote can miss the end of its sign-in.")
)

// Discovery.
var (
	noResourceMetadata = define("no-resource-metadata", "Serve protected-resource metadata (RFC 9728), and let any proxy pass /.well-known/ on. Without it no client can sign in by OAuth.")
	noIssuerMetadata   = define("no-issuer-metadata", "Check the issuer's URL, with its path, and that it serves RFC 8414 or OpenID Connect metadata.")
	metadataNotJSON    = define("metadata-not-json", "Answer under /.well-known/ with JSON or 404. A web app's catch-all page breaks discovery.")
	metadataClosed     = define("metadata-closed", "Serve /.well-known/ and the key set to everyone, with no token, sign-in page or bot challenge.")
	fetchFailed        = define("fetch-failed", "Check that the URL is right and can be reached from the internet. Run doctor on it to check its DNS and TLS.")
	unsafeURL          = define("unsafe-url", "Advertise only public https URLs. Behind a tunnel or proxy, set Postern's public_url to the address that clients use.")
	resourceMismatch   = define("resource-mismatch", "Make the metadata's resource the endpoint's URL, with no trailing slash. Clients refuse any other.")
	noIssuer           = define("no-issuer", "List at least one issuer under authorization_servers.")
	issuerMismatch     = define("issuer-mismatch", "Spell the issuer exactly alike in both places, with any trailing slash. In Postern that is auth.issuers.")
)

// What hosted clients cannot use.
var (
	portNot443        = define("port-not-443", "Serve https on port 443, directly or through a tunnel. claude.ai connects to no other port.")
	privateAddress    = define("private-address", "claude.ai and ChatGPT call from their vendors' servers. Give the server a public name, or put a tunnel in front of it.")
	publicURLMismatch = define("public-url-mismatch", "Use the advertised URL, or set public_url to the one that clients use. OAuth clients refuse a server that calls itself something else.")
	noBrowserSignIn   = define("no-browser-sign-in", "Clients use the first issuer. List first one that offers the authorization code flow.")
	noPKCE            = define("no-pkce", "Advertise S256 in code_challenge_methods_supported, or clients may refuse to sign in. Postern's own server can stand in front of such a provider.")
	noRegistration    = define("no-registration", "Switch on dynamic registration or client metadata documents, or register each client by hand. Postern's own server can stand in front of such a provider.")
)

// Getting a token, and what is in it.
var (
	issuerAmbiguous = define("issuer-ambiguous", "Name the one that knows this client with --issuer, so that the secret goes to no other.")
	grantNotOffered = define("grant-not-offered", "Get a token in another way and pass it with --bearer, or name with --issuer one that has this grant.")
	wrongSecret     = define("wrong-secret", "Check the client's id and secret, and that this is its issuer (--issuer). Some providers need --secret-in-body. `postern client create` makes a new client.")
	grantRefused    = define("grant-refused", "At the issuer, allow this client the client_credentials grant for this API.")
	scopeRefused    = define("scope-refused", "Pass with --scope what this client may have. Entra needs the API's identifier followed by /.default.")
	resourceRefused = define("resource-refused", "Use the URL that the server advertises, register it as an API at the issuer, or pass the API's identifier with --audience.")
	tokenFailed     = define("token-failed", "See the issuer's log.")
	tokenOpaque     = define("token-opaque", "That is fine if the server asks the issuer about each token. Postern needs a JWT from an outside issuer: register an API there, and pass it with --audience.")
	tokenMalformed  = define("token-malformed", "Have the issuer sign its access tokens, with standard claims, and not encrypt them.")
	tokenUnsigned   = define("token-unsigned", "Have the issuer sign with an asymmetric key, such as RS256 or ES256. A shared secret cannot be published.")
	tokenExpired    = define("token-expired", "Get a new token. If this one is new, check the clocks of this machine and the issuer.")
	tokenEarly      = define("token-early", "Check the clocks of this machine and the issuer.")
	issuerUnlisted  = define("issuer-unlisted", "List the token's issuer at the server, exactly as the token spells it. At Entra, set the API to version 2 tokens.")

	noKeys           = define("no-keys", "Publish the issuer's public signing keys at the jwks_uri of its metadata.")
	keyUnknown       = define("key-unknown", "The issuer signs with a key that it does not publish. Check its jwks_uri, clear any cache in front of that, and give all its replicas the same keys.")
	keyOfOtherIssuer = define("key-of-other-issuer", "Publish the key in the set of the token's own issuer. A careful server, such as Postern, verifies a token by no other's keys.")
	badSignature     = define("bad-signature", "The token was damaged, or a key was replaced under the same kid. Get a new token, and give each new key a new kid.")
	audienceMismatch = define("audience-mismatch", "Have the issuer put the endpoint's URL in aud (Keycloak: an Audience mapper). If the server expects another value, as with Entra or Supabase, pass that with --audience.")
)

// MCP.
var (
	tokenRefused    = define("token-refused", "Check a password or token for typing mistakes and revocation. For an outside issuer's token, compare its iss and aud with the server's settings (auth.issuers).")
	scopeMissing    = define("scope-missing", "Give the client the scope, and ask for it with --scope.")
	callerRefused   = define("caller-refused", "The server knows the caller and does not admit it. See its policy; `postern audit tail` names the rule.")
	handshakeFailed = define("handshake-failed", "See the server's log. If it is a gateway, check that the app behind it is running.")
	only2026        = define("only-2026", "Serve the 2025 revisions too. Codex and mcp-remote use them by default.")
	listFailed      = define("list-failed", "See the server's log. If it is a gateway, check that the app behind it is running.")
	appDown         = define("app-down", "Start the app, or mend its entry under upstreams and restart Postern. `postern status` shows when it answers.")
	listEndless     = define("list-endless", "Leave nextCursor out of the last page.")
	noTools         = define("no-tools", "Unless the server has only prompts or resources, check this caller's scopes and the policy that hides tools. An empty list must be [], since null fails Claude Code.")
	toolName        = define("tool-name", "Use at most 64 letters, digits, underscores and hyphens. Some clients reject other names.")
)
