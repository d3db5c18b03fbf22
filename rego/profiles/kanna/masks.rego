# Kanna masks nothing. These paths hold for every tool, command, topic and resource, and
# for the arguments in the audit log, whether or not the default masks are on.
package postern.request

mask contains {"path": split(dotted, ".")} if {
	input.upstream.profile == "kanna"
	some dotted in _kanna_secrets
}

# In the settings a server is customMcpServers.N; in a patch, .create or .update.patch.
mask contains {"path": split(concat(".", [server, dotted]), ".")} if {
	input.upstream.profile == "kanna"
	some server in {"customMcpServers.*", "customMcpServers.update.patch"}
	some dotted in _kanna_server_secrets
}

# A link is given to whoever has it made, and not to whoever lists it afterwards.
mask contains {"path": path} if {
	input.upstream.profile == "kanna"
	input.action.name != "share.mint"
	some path in {["tokenId"], ["shares", "*", "url"]}
}

# A test's answer is the text that Kanna then keeps as lastTest.message.
mask contains {"path": ["message"]} if {
	input.upstream.profile == "kanna"
	input.action.name == "settings.testMcpServer"
}

# The token to try would reach the audit log.
mask contains {"path": ["token"]} if {
	input.upstream.profile == "kanna"
	input.action.name == "appSettings.testOAuthToken"
}

_kanna_secrets := {
	"accountInfo.email",
	"accountInfo.organization",
	"apiKey",
	"callbackUrl",
	"debugRaw",
	"instances.*.oauthMasked",
	"instances.*.sessionId",
	"oauthKeyMasked",
	"serviceBus.token",
	"sessionTokensByProvider",
	"subscription.endpoint",
	"subscription.keys",
	"tokens.*.lastErrorMessage",
	"tokens.*.token",
	"webhooks.*.secret",
}

# People put keys in args and in any part of a url, and error texts repeat them.
_kanna_server_secrets := {
	"args",
	"env",
	"headers",
	"lastTest.message",
	"oauth.clientByIssuer.*.client_secret",
	"oauth.clientByIssuer.*.registration_access_token",
	"oauth.errorMessage",
	"oauth.flow.authorizationUrl",
	"oauth.flow.codeVerifier",
	"oauth.flow.state",
	"oauth.preRegisteredClient.clientSecret",
	"oauth.tokens.access_token",
	"oauth.tokens.id_token",
	"oauth.tokens.refresh_token",
	"result.message",
	"url",
}
