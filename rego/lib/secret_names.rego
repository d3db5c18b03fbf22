# METADATA
# description: |
#   Secrets that only their name gives away, in any syntax: password: x, <password>x</password>,
#   --password x, or a table's column. The name says how much the value must look like a secret.
package postern.lib.secret_names

# Only a name that holds one of these, in any letter case, is looked at.
stems := [
	"auth", "cookie", "cred", "jwt", "key", "mnemonic", "pass",
	"psk", "pwd", "salt", "secret", "token", "_pat", "_pw", "bindpw", "rootpw",
]

# The first rule that matches decides. It sees a name in lower case, with underscores between its
# words and without digits: db_password for dbPassword2. `least` is the lowest grade that is masked:
#   none    nothing: the name holds no secret
#   label   Sunshine, which could also be a button's text
#   word    swordfish
#   mixed   hunter2
#   hex     random, in hex or as a UUID, as ids and hashes are too
#   random  kQ7mZp2WxL9rTnB4
# With `below`, random values are also masked deeper under the name, whatever their own names.
rules := [
	{"name": `secret_id$`, "kind": "secret", "least": "hex"},
	{"name": _ends(_about), "least": "none"},
	{
		"name": concat("", [`(?:^|_)(?:`, _cursors, `)_?token$|cursor$|^x_amz_(?:credential|security)`]),
		"kind": "cursor",
		"least": "none",
	},
	{"name": concat("", [`(?:^|_)(?:`, _public, `)_?keys?(?:_|$)`]), "least": "none"},
	{
		"name": concat("", [`(?:^|_)(?:`, _verbs, `)_(?:\w+_)?(?:password|secret|token)$`]),
		"kind": "secret",
		"least": "hex",
	},
	{"name": `confirm\w*password$|password_confirm|(?:^|_)set_password$`, "kind": "password", "least": "mixed"},
	{"name": _ends(`\w*(?:password|passwd|passphrase|passcode)s?`), "kind": "password", "least": "label", "below": true},
	{"name": _ends(`pwd|psk|(?:require|store|key)pass|masterauth`), "kind": "password", "least": "word"},
	{"name": _ends(concat("", [`(?:`, _accounts, `)_?(?:pass|pw)`])), "kind": "password", "least": "label"},
	{"name": _ends(`pass|pw`), "kind": "password", "least": "mixed"},
	{"name": _ends(`\w*secret|secret_key_base|mnemonic`), "kind": "secret", "least": "word", "below": true},
	{"name": _ends(concat("", [`\w*(?:`, _keys, `)_?key(?:_data)?`])), "kind": "api-key", "least": "word", "below": true},
	{"name": _ends(concat("", [`\w*(?:`, _tokens, `)_?token|authorization`])), "kind": "token", "least": "word"},
	{"name": _ends(`\w*token|auth|credentials?|creds`), "kind": "token", "least": "mixed", "below": true},
	{"name": `^(?:set_)?cookie$`, "kind": "cookie", "least": "mixed"},
	{
		"name": _ends(`secrets|tokens|(?:api|access|secret)_?keys|jwt|oauth|cookies`),
		"kind": "secret",
		"least": "hex",
		"below": true,
	},
	{"name": concat("|", [`^key$`, `(?:primary|secondary)_key$`]), "kind": "api-key", "least": "random"},
	{"name": _ends(`\w+_key|key_data|salt|pat|cookie`), "kind": "api-key", "least": "hex"},
	{
		"name": `password|passwd|(?:^|_)(?:secret|token|api_?key|(?:access|private|signing|encryption)_key)_`,
		"kind": "secret",
		"least": "hex",
	},
]

_ends(words) := concat("", [`(?:^|_)(?:`, words, `)(?:_(?:`, _variants, `))*$`])

_variants := concat("|", [
	`prod|production|dev|development|staging|stage|test|live|local|qa|eu|us|old|new|value|string|plain|base|b`,
	`admin|root|user|app|replica|primary|master|backup|readonly|ro|rw`,
])

# A name that ends in one of these says something about a secret, and does not hold it.
_about := concat("|", [
	`ids?|uuid|arn|names?|ref|env|var|file|path|dir|url|uri|endpoint|address|header|field|param|prefix|suffix`,
	`type|kind|format|pattern|regex|label|hint|title|text|message|placeholder|description|policy|mode|method`,
	`length|len|size|count|ttl|version|at|date|time|expiry|fingerprint|algorithm|sha|checksum|commit`,
])

_cursors := concat("|", [
	`page|paging|pagination|next|prev|previous|continuation|continue|cursor|resume|sync|delta|skip|progress`,
	`idempotency|request|change|lock|upload|receipt|public_key|csrf|xsrf|authenticity|eos|bos|pad|unk`,
])

_public := concat("|", [
	`public|pub|publishable|site|host|foreign|cache|sort|partition|row|range|hash|idempotency|dedup|object|s|file`,
	`storage_object|issue|project|component|item|node|message|routing|translation|i_n|lookup|unique|index`,
	`kms|gpg|web_socket`,
])

# With these, a name is more often a label, a route or a switch.
_verbs := concat("|", [
	`forgot|forgotten|reset|change|update|show|hide|enter|invalid|wrong|bad|missing|incorrect|empty|weak|unexpected`,
	`generate|create|get|has|is|use|require|allow|no|ask|prompt|err|error|label|existing|min|max|pull|tls`,
])

_accounts := concat("|", [
	`db|database|mysql|pg|postgres|mongo|redis|smtp|mail|email|imap|ftp|ssh|ldap|proxy|wifi|mqtt|auth|bind`,
	`admin|root|user|default|become|sudo|login`,
])

_keys := concat("|", [
	`api|app|access|secret|private|priv|signing|encryption|decryption|master|account|client|auth|hmac|jwt`,
	`license|licence|subscription|shared|role|service`,
])

_tokens := concat("|", [
	`access|refresh|auth|bearer|session|security|api|bot|secret|private|personal`,
	`github|gitlab|slack|npm|vault|^id|^gh|^hf`,
])

judgement := {
	# In a pair such as {"name": "DB_PASSWORD", "value": "x"}, the keys end in these.
	"name_fields": ["name", "key", "variable", "setting", "id", "label"],
	"value_fields": ["value", "default", "content"],
	# The secret is what follows these words.
	"schemes": ["Bearer", "Basic", "Token", "Bot", "ApiKey", "Api-Key", "SSWS", "OAuth", "Negotiate", "NTLM"],
	# A value with digits or symbols is mixed from this length on.
	"mixed_length": 6,
	# A value is random from this length on, if this share of its neighbouring characters is rare in words.
	"random_length": 12,
	"random_share": 0.36,
	"not_secrets": [concat("|", _references), concat("|", _placeholders), concat("|", _other_things)],
	"keywords": _words(_keywords),
	"prose_words": _words(_prose_words),
	"labels": _words(_labels),
}

_references := [
	`^\$(?:[{(]|[A-Za-z_][a-z_]*(?:[A-Z][a-z]+)*\d?$|[A-Z_][A-Z0-9_]*$|\d+$|\w+(?:->|\[|\.|:))`,
	`^(?:\{\{|\{%|<%|<\?|#\{|%\(|%\{|\(\()|\$\{\w|^[\w .:/=-]*(?:\$\(|\{\{|#\{|\{[\w.]*\}|<[\w -]+>|\$[A-Z_]{3,}\b)`,
	`^(?:<.*>|\[.*\]|\{.*\}|\(.*\)|%\w+%|@\w+@|__\w+__|[*&@:!][A-Za-z][a-z_]*(?:[A-Z][a-z]+)*)$`,
	`^(?:[@=][A-Za-z]+|self|this|cls)\.[\w.]+\)?$|^![A-Z_]+!$`,
	`^[\w .:/=-]*%[-+#.\d]*[sdvqrxw](?:[\s%:/.,=\\-]|$)`,
	`^(?:env|file|vault|ssm|arn|urn|ref|secret|secrets|workspace|npm|github|link|catalog):[\w*^~/.]|^ENC[(\[]`,
]

_placeholders := [
	`^(?i:(?:your|insert|enter|replace|paste|put)[-_ ][a-z_ -]+|[a-z_ -]+[-_ ]here)$`,
	`^(?i:your[a-z]*(?:password|key|token|secret))$`,
	`^(?:[\w-]{0,12}[-_])?(?:[xX]{3,}|\*{3,})[xX*-]*$|^[\w-]{0,16}(?:\.\.\.|…)$|^\w{0,4}\*{4,}\w{0,4}$`,
	`^(?i:(?:my|some|the|example|sample|dummy|fake)[-_]?(?:api|auth|access)?[-_]?(?:token|key)\d?)$|^(?i:deadbeef)[a-f]*$`,
	`^(?i:user(?:name)?:pass(?:word)?|y{3,}|z{3,})$|^[a-z]+[-_]$|[-_]your[-_]|\[postern:redacted\]`,
]

_other_things := [
	`^[\^~<>=]* ?v?\d+(?:\.[\dx*]+)+(?:[-+ ,].*)?$|^[\^~<>]=? ?\d`,
	`^\d{4}-\d\d-\d\d|^\d+(?:ms|[smhd]|px|-(?:bit|byte)s?)$|^0x[0-9A-Fa-f]{1,40}$|^#(?:/|[0-9A-Fa-f]{6}$)`,
	`^(?:~|\.\.?)/|^/(?:[a-z][a-z0-9_.-]{2,}|Users)(?:/|$)|^[A-Za-z]:\\|^[a-z][a-z0-9+.-]*://|^\^.*\$$|^\\[a-zU]`,
	`\.(?:pem|key|crt|pub|p12|pfx|jks|json|ya?ml|txt|md|html?|[cm]?[jt]sx?|py|go|sh|png|jpe?g|svg|pdf|csv|gz|zip)$`,
	`^(?i:sha|md|base|utf|u?int|float|aes|rsa|[hre]s|x|argon|pbkdf|oauth|ed|pkcs|n?varchar|ipv|http|tls)-?\d{1,5}\w{0,5}$`,
	`^(?i:n?(?:var)?(?:char|binary))\(\d+\)|^\d\*[a-z]|^Optional\[|^Secret(?:Str|String|Bytes)$`,
	`^[\w-]+/[\w.-]+#|^[\w ]+ --?[a-z]`,
	`^(?i:sha\d+)[-:]|^(?:required|nullable|sometimes)\||^(?:current|new)-password$|^(?:Test[A-Z_]|test_)[A-Za-z]`,
]

_keywords := `
	null nil none undefined true false yes no on off empty unset unknown n/a auto default inherit required optional
	string str text bytes binary int integer number bool boolean any object array secure securestring sensitive
	redacted hidden masked filtered removed omitted todo tbd placeholder latest next read write enabled disabled
	include omit same-origin basic bearer invalid missing expired files compat prompt stdin iota this self value token
	input passwort`

_prose_words := `
	the a an is are was be been must should not no cannot can't to of for in on at or and with from by if it this that
	your you has have too invalid required missing expired wrong incorrect enter please use used as characters chars
	de la le el en du der die das ist und ein di il da do`

# What forms call these fields, in many languages. Those with letters beyond ASCII are no secrets anyway.
_labels := `
	password passwords passphrase passwd pass pwd pw token key api pin passwort kennwort wachtwoord senha palavra-passe
	contrasenya clave parola parool parole salasana passord adgangskode kodeord heslo geslo lozinka zaporka pasahitza
	sandi laluan wagwoord nenosiri cyfrinair pasvorto contrasinal sifre sifra jelszo haslo new old current confirm`

_words(text) := regex.split(`\s+`, trim_space(text))
