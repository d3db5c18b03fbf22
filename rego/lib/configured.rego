# METADATA
# description: |
#   Which of the values in an upstream's entry are credentials, and so are always masked.
#   The rest are settings, such as the name of a tool, and masking one would spoil answers.
package postern.lib.configured

# METADATA
# description: |
#   The texts to mask for one value. Its kind is "variable" if the name is that of a ${VARIABLE}.
#   Where such a value is used, it is also judged by its shape and by the name that it has there.
#   The kind is "saved" for a value that an app keeps among its own credentials, as Kanna does for its MCP servers.
secrets(kind, name, value) := {value} | _parts(value) if {
	_is_credential(kind, _words(name), value)
} else := set()

_is_credential(_, words, value) if {
	_secret_name(words)
	not regex.match(_switch, value)
	not regex.match(_file, value)
}

_is_credential(kind, _, value) if {
	kind != "variable"
	regex.match(_carries_credential, value)
}

_is_credential(kind, words, value) if {
	kind != "variable"
	not _last(words) in _identifiers
	not regex.match(_path, value)
	some token in _tokens(value)
	_random(token)
}

# Among an app's credentials, a value is one unless it reads like us-east-1, Europe/Berlin or @scope/name@1.2.3.
_is_credential("saved", _, value) if {
	not regex.match(_path, value)
	not startswith(value, "${")
	some word in regex.find_n(`[A-Za-z0-9]+`, value, -1)
	not regex.match(`^(?:(?:[A-Z]?[a-z]{1,20}(?:[A-Z][a-z]{2,20}){0,3}|[A-Z]{1,5})[0-9]{0,2}|[0-9]{1,8})$`, word)
}

# What is a secret by itself inside a URL, a list of headers or JSON.
_parts(value) := {token | some token in _tokens(value); _random(token)} | {match[1] |
	some pattern in [_url_password, _named_inside]
	some match in regex.find_all_string_submatch_n(pattern, value, -1)

	# With postgres://postgres:postgres@db, the word alone is no secret.
	not regex.match(`^[a-z]+$`, match[1])
}

# DB_PASSWORD, X-Api-Key and apiKey are each split into their words.
_words(name) := regex.find_n(`[a-z]+`, lower(regex.replace(name, `([a-z0-9])([A-Z])`, "${1}_$2")), -1)

_last(words) := concat("", array.slice(words, count(words) - 1, count(words)))

_secret_name(words) if {
	not _last(words) in (_identifiers | _about_a_secret)
	not regex.match(_other_meaning, concat("_", words))
	some word in words
	regex.match(_secret_word, word)
}

_secret_name(words) if regex.match(`(?:session(?:_?id)?|secret_id|key_base)$`, concat("_", words))

_secret_word := concat("", [
	`^(?:keys?|pass|pw|pwd|pat|pin|otp|jwt|sig|signature|salt)$|`,
	`^(?:auth|authorization|bearer|cookies?|creds?|credentials?)$|`,
	`(?:token|secrets?|password|passwd|passphrase|passcode|apikey|accesskey|secretkey|privatekey|authkey)$`,
])

_other_meaning := `^no_|(?:project|space|issue|sort|partition|primary|cache|public|group|team|board)_keys?$`

# A name that ends so holds what an app repeats in its answers, however random it looks.
_identifiers := {
	"account", "accounts", "base", "branch", "bucket", "channel", "channels", "commit", "database", "deployment", "dir",
	"directory", "file", "folder", "host", "hostname", "id", "ids", "model", "name", "org", "organization",
	"organizations", "orgs", "path", "project", "projects", "ref", "region", "repo", "repository", "root", "sha",
	"tag", "team", "teams", "tenant", "tenants", "user", "username", "uuid", "version", "workspace", "workspaces", "zone",
}

# As in AUTH_MODE or TOKEN_URL.
_about_a_secret := {
	"algorithm", "audience", "domain", "email", "enabled", "endpoint", "expiry", "format", "header", "issuer", "length",
	"lifetime", "limit", "method", "mode", "ms", "port", "prefix", "provider", "realm", "scheme", "scope", "scopes",
	"seconds", "server", "source", "strategy", "timeout", "ttl", "type", "uri", "url",
}

_switch := `(?i)^(?:true|false|yes|no|on|off|none|enabled|disabled|required|optional|bearer|basic|oauth2?)$`

_file := `^(?:~|\.\.?)?/(?:[\w .@~-]+/)*[\w .@~-]*\.\w{1,5}$`

# Base64 can start with a slash too, but hardly with a short word in small letters and another slash.
_path := `^(?:~/|\.\.?/|/[A-Z]?[a-z]{2,12}/)`

_url_password := `://[^\s/?#:@]*:([^\s/?#]+)@`

_named_inside := concat("", [
	`(?i)(?:password|passwd|pwd|secret|token|api[_-]?key|accountkey|authorization)["']?\s*[=:]\s*["']?`,
	`(?:bearer +|basic +)?([^\s"'&;,]{6,})`,
])

_carries_credential := concat("|", [_url_password, `PRIVATE KEY-----`, `(?i:^(?:bearer|basic) \S{6,}$)`, _named_inside])

# A URL's host is often generated, and no secret.
_tokens(value) := regex.find_n(`[\w+-]{12,}`, regex.replace(value, `://(?:[^\s/@]*@)?[^\s/?#]*`, " "), -1)

_random(token) if regex.match(`(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`, token)

# Words and versions seldom go from letters to digits, or from capitals to small letters, as often as keys do.
_random(token) if {
	some run in regex.find_n(`[A-Za-z0-9]{12,}`, token, -1)
	count(regex.find_n(`[0-9][A-Za-z]|[A-Za-z][0-9]|[A-Z]{2}[a-z]`, run, -1)) >= 3
}
