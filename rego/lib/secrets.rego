# METADATA
# description: |
#   What credentials look like. Each pattern has a distinctive literal, so that most text is
#   passed over without running it. Where a group is named secret, only that part is replaced.
package postern.lib.secrets

masks contains {"pattern": pattern} if some pattern in patterns

masks contains {"key": key} if some key in keys

patterns := {
	"anthropic": _word(`sk-ant-[A-Za-z0-9_-]{20,}`),
	"aws-key-id": _word(`(?:AKIA|ASIA)[A-Z0-9]{16}\b`),
	"aws-secret": `(?:secret_access_key|SecretAccessKey|secretAccessKey)["']?\s*[=:]\s*["']?(?P<secret>[A-Za-z0-9/+]{40})`,
	"basic": `[Aa]uthorization["']?: *["']?Basic +(?P<secret>[A-Za-z0-9+/]{8,}={0,2})`,
	"bearer": concat("", [_word_start, `[Bb]earer +(?P<secret>[A-Za-z0-9._~+/-]{20,}=*)`]),
	"bearer-header": `[Aa]uthorization["']?: *["']?[Bb]earer +(?P<secret>[A-Za-z0-9._~+/-]{8,}=*)`,
	"connection-string": concat("", [_connection_key, `(?P<secret>[^\s;"'<>${][^\s;"']{3,})`]),
	"env-double-quoted": concat("", [_env_name, `"(?P<secret>[^"$\r\n][^"\r\n]*)"`]),
	"env-single-quoted": concat("", [_env_name, `'(?P<secret>[^'\r\n]+)'`]),
	"env-unquoted": concat("", [_env_name, `(?P<secret>`, _env_value, `)(?:\s|$)`]),
	"github": _word(`(?:ghp_|gho_|ghu_|ghs_|ghr_)[A-Za-z0-9]{36,}`),
	"github-fine-grained": _word(`github_pat_[A-Za-z0-9_]{22,}`),
	"gitlab": _word(`(?:glpat-|gldt-|glrt-|glptt-)[A-Za-z0-9_-]{20,}(?:\.[a-z0-9]{2}\.[a-z0-9]{9})?`),
	"google-key": _word(`AIza[A-Za-z0-9_-]{35}`),
	"google-oauth": _word(`(?:GOCSPX-|ya29\.)[A-Za-z0-9_-]{20,}(?:\.[A-Za-z0-9_-]+)*`),
	"hugging-face": _word(`hf_[A-Za-z]{34}\b`),
	"jwt": _word(`eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*`),
	"npm": _word(`npm_[A-Za-z0-9]{36}\b`),
	"openai": _word(`sk-(?:(?:proj|svcacct|admin|or-v1)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})`),
	"postern": `(?P<secret>(?:pst_|prt_|pcs_|pac_)[A-Za-z0-9_-]{43})(?:[^A-Za-z0-9_-]|$)`,
	"private-key": concat("", [_pem_begin, `(?:`, _pem_whole, `|`, _pem_cut_short, `)`]),
	"pypi": _word(`pypi-AgE[A-Za-z0-9_-]{50,}`),
	"sendgrid": _word(`SG\.[A-Za-z0-9_-]{22}\.[A-Za-z0-9_-]{43}`),
	"slack": _word(`(?:xox[abeprs]-|xapp-)[0-9][A-Za-z0-9-]{10,}`),
	"slack-webhook": `hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[A-Za-z0-9/]{20,})`,
	"stripe": _word(`(?:sk_live_|sk_test_|rk_live_|rk_test_|whsec_)[A-Za-z0-9]{16,}`),
	"url-query": `[?&](?:api_key|apikey|apiKey|access_token|client_secret)=(?P<secret>[A-Za-z0-9._~%+/-]{16,}=*)`,
	"url-password": `://[^\s/?#:@"'<>]*:(?P<secret>[^\s/?#"'<>${][^\s/?#"'<>]*)@[A-Za-z0-9\[]`,
}

_word(pattern) := concat("", [_word_start, `(?P<secret>`, pattern, `)`])

# A word also starts after a colour code, or an escape such as \n or %20, though these end in a letter or digit.
_word_start := `(?:\b|\[[0-9;]*[mK]|\\[nrt]|%[0-9A-F]{2})`

# Capitals and no spaces around the sign tell an env file from code.
_env_name := concat("", [
	`(?:PASSWORD|PASSWD|PASSPHRASE|_PASS|SECRET|TOKEN|APIKEY|`,
	`API_KEY|ACCESS_KEY|SECRET_KEY|SECRET_KEY_BASE|PRIVATE_KEY|ENCRYPTION_KEY|SIGNING_KEY|MASTER_KEY|ROLE_KEY)=`,
])

# Not a variable or a hint in brackets, nor code: that ends in a bracket, or in a comma before the next argument.
_env_value := `[^\s"'$<{(\[=]\S*[^\s)\],]`

_connection_key := `(?:;Password=|; Password=|;Pwd=|;AccountKey=|;SharedAccessKey=)`

_pem_begin := `-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----`

_pem_whole := `[A-Za-z0-9+/=\s\\:,.()-]{16,}?-----END [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----`

_pem_cut_short := `(?:(?:\s|\\[rn])+[A-Za-z0-9+/=]{16,})+`

# A key that ends in "token" is often a cursor, so it counts only alone or after one of these words.
keys := {
	# In capitals it is a variable, as under "env" in an MCP client's configuration.
	"env": `^[A-Z][A-Z0-9_]*(?:_TOKEN|_PASS|_ACCESS_KEY|_ROLE_KEY|_KEY_BASE)$`,
	"header": `(?i)^(?:(?:proxy-)?authorization|(?:set-)?cookie|token)$`,
	"key": `(?i)(?:api|secret|private|secret[_-]?access|signing|encryption|master)[_-]?key$`,
	"password": `(?i)(?:password|passwd|passphrase|secret)$`,
	"token": concat("", [
		`(?i)(?:access|refresh|auth|bearer|session|security|api|bot|secret|private|`,
		`github|gitlab|slack|npm|vault|^id|^gh|^hf)[_-]?token$`,
	]),
}
