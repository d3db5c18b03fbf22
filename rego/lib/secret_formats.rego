# METADATA
# description: |
#   Credentials that their own form gives away. Each pattern has a distinctive literal, so that most
#   text is passed over without running it. Where a group is named secret, only that part is replaced,
#   so an alternative with an empty group names what must stay.
package postern.lib.secret_formats

masks contains {"kind": kind, "pattern": _word(format)} if some kind, format in vendors

masks contains entry if some entry in _others

# Each of these starts a word.
vendors := {
	"1password": `A3-[A-Z0-9]{6}-[A-Z0-9-]{29,30}\b|ops_eyJ[A-Za-z0-9+/_-]{100,}=*`,
	"adobe": `p8e-[\w-]{32}\b`,
	"age": `AGE-SECRET-KEY-1[A-Z0-9]{58}`,
	"airtable": `pat[A-Za-z0-9]{14}\.[a-f0-9]{64}\b`,
	"alibaba": `LTAI[A-Za-z0-9]{20}\b`,
	"anthropic": `sk-ant-[\w-]{20,}`,
	"artifactory": `AKCp[A-Za-z0-9]{69}\b|cmVmd[A-Za-z0-9]{59}\b`,
	"atlassian": `AT[AC]TT3[\w=-]{100,}`,
	"aws-bedrock": `ABSK[A-Za-z0-9+/]{109,}=*|bedrock-api-key-YmVk[A-Za-z0-9+/]{20,}=*`,
	"brevo": `(?:xkeysib|xsmtpsib)-[a-f0-9]{64}-[A-Za-z0-9]{16}`,
	"clickhouse": `4b1d[a-f0-9]{0,12}[A-Zg-z][A-Za-z0-9]{25,37}\b`,
	"clojars": `(?:CLOJARS|clojars)_[A-Za-z0-9]{60}`,
	"cloudflare": `v1\.0-[a-f0-9]{24}-[a-f0-9]{146}`,
	"databricks": `dapi[a-f0-9]{32}(?:-\d)?\b`,
	"defined-networking": `dnkey-[\w=-]{26}-[\w=-]{52}`,
	"digitalocean": `do[opr]_v1_[a-f0-9]{64}`,
	"docker": `dckr_[po]at_[\w-]{27,}`,
	"doppler": `dp\.(?:pt|st|sa|ct|scim|audit)\.(?:[\w-]{2,35}\.)?[A-Za-z0-9]{40,}`,
	"duffel": `duffel_(?:test|live)_[\w=-]{43}`,
	"dynatrace": `dt0[cs]\d\d\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{64}`,
	"easypost": `EZ[AT]K[A-Za-z0-9]{54}\b`,
	"flutterwave": `FLW(?:SECK|PUBK)(?:_TEST)?-?[A-Za-z0-9]{12,}(?:-X)?`,
	"fly": `fo1_[\w-]{43}|fm(?:1[ar]|2)_[A-Za-z0-9+/]{100,}=*`,
	"frameio": `fio-u-[\w=-]{64}`,
	"github": `gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{22,}`,
	"gitlab": concat("", [
		`(?:gl(?:pat|dt|rt|ptt|cbt|ffct|ft|imt|agent|oas|soat)-|GR1348941)`,
		`[\w-]{20,}(?:(?:\.[a-z0-9]{2})?\.[a-z0-9]{9})?`,
	]),
	"google": `AIza[\w-]{35}|(?:GOCSPX-|ya29\.)[\w-]{20,}(?:\.[\w-]+)*`,
	"grafana": `(?:eyJrIjoi|glc_)[A-Za-z0-9+/]{32,}=*|glsa_[A-Za-z0-9]{32}_[A-Fa-f0-9]{8}`,
	"groq": `gsk_[A-Za-z0-9]{52}\b`,
	"harness": `[ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{20}`,
	"heroku": `HRKU-[\w-]{36,}`,
	"hubspot": `pat-(?:na|eu)\d-[a-f0-9-]{36}`,
	"hugging-face": `(?:hf_|api_org_)[A-Za-z]{34}\b`,
	"infracost": `ico-[A-Za-z0-9]{32}\b`,
	"intra42": `s-s4t2(?:ud|af)-[A-Fa-f0-9]{64}`,
	"jwt": `eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|ZXlK[A-Za-z0-9+/_-]{44,}=*`,
	"linear": `lin_(?:api|oauth)_[A-Za-z0-9]{40,}`,
	"mailgun": `key-[a-f0-9]{32}\b`,
	"mapbox": `sk\.eyJ[\w-]{40,}\.[\w-]{20,}`,
	"meta": `EAA[MC][A-Za-z0-9]{100,}`,
	"new-relic": `NR(?:AK|II|JS)-[\w-]{19,}`,
	"notion": `ntn_\d{11}[A-Za-z0-9]{35}`,
	"npm": `npm_[A-Za-z0-9]{36}\b`,
	"octopus": `API-[A-Z0-9]{26,}\b`,
	"openai": `sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{32,})`,
	"openshift": `sha256~[\w-]{43}`,
	"perplexity": `pplx-[A-Za-z0-9]{48}`,
	"planetscale": `pscale_(?:tkn|oauth|pw)_[\w=.-]{32,}`,
	"postman": `PMAK-[A-Fa-f0-9]{24}-[A-Fa-f0-9]{34}`,
	"prefect": `pn[ub]_[A-Za-z0-9]{36}\b`,
	"pulumi": `pul-[a-f0-9]{40}`,
	"pypi": `pypi-AgE[\w-]{50,}`,
	"readme": `rdme_[a-z0-9]{70}`,
	"replicate": `r8_[A-Za-z0-9]{37}\b`,
	"rubygems": `rubygems_[a-f0-9]{48}`,
	"scalingo": `tk-us-[\w-]{48}`,
	"sendgrid": `SG\.[\w=.-]{66}`,
	"sentry": `sntry[su]_[\w+/=]{64,}`,
	"settlemint": `sm_[aps]at_[A-Za-z0-9]{16}\b`,
	"shippo": `shippo_(?:live|test)_[A-Fa-f0-9]{40}`,
	"shopify": `shp(?:at|ca|pa|ss)_[A-Fa-f0-9]{32}`,
	"slack": `(?:xoxe\.)?(?:xox[abeoprs]|xapp)-(?:\d[A-Za-z0-9-]{10,}|[A-Za-z0-9]{8,})`,
	"sonar": `sq[apu]_[a-f0-9]{40}`,
	"sourcegraph": `sgp_(?:[A-Fa-f0-9]{16}_|local_)?[A-Fa-f0-9]{40}`,
	"square": `sq0(?:atp|csp)-[\w-]{22,}`,
	"stripe": `(?:[sr]k_(?:live|test|prod)|whsec)_[A-Za-z0-9]{10,}`,
	"supabase": `sbp_[a-f0-9]{40}|sb_secret_[\w-]{20,}`,
	"tailscale": `tskey-[a-z]+-[A-Za-z0-9]{8,}-[A-Za-z0-9]{16,}`,
	"twilio": `SK[A-Fa-f0-9]{32}\b`,
	"typeform": `tfp_[\w.=-]{59}`,
	"vault": `hv[sbr]\.[\w-]{24,}`,
	"xai": `xai-[A-Za-z0-9]{80}\b`,
	"yandex": `AQVN[\w-]{35,38}\b|t1\.[\w-]{20,}=*\.[\w-]{86}=*`,
}

_others := [
	{"kind": "postern", "pattern": `(?P<secret>(?:pst_|prt_|pcs_|pac_)[\w-]{43})(?:[^\w-]|$)`},
	{"kind": "aws", "pattern": concat("|", [_presigned, _word(`(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}\b`)])},
	{"kind": "authress", "pattern": `\b(?:sc|ext|scauth|authress)_\w{5,30}\.\w{4,6}\.acc[_-][\w-]{10,32}\.[\w+/=-]{30,}`},
	{"kind": "azure", "pattern": `[\w~.]{3}\dQ~[\w~.-]{31,34}`},
	{"kind": "azure", "pattern": `SharedAccessSignature[= ][\w%&=:.-]*?\bsig=(?P<secret>[\w%+/=]{20,})`},
	{"kind": "mailchimp", "pattern": `\b[a-f0-9]{32}-us\d\d?\b`},
	{"kind": "maxmind", "pattern": `\b[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk\b`},
	{"kind": "meta", "pattern": `\b\d{12,13}\d{3}[|%][\w-]{27,40}\b`, "check": "random"},
	{"kind": "square", "pattern": `(?:^|[\s"'=:])(?P<secret>EAAA[\w-]{22,60})(?:$|[\s"',;\\\x60])`, "check": "random"},
	{"kind": "telegram", "pattern": `\d{8,12}:AA[\w-]{33}`},
	{"kind": "terraform", "pattern": `[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}`},
	{"kind": "vault", "pattern": `\bs\.[A-Za-z0-9]{24}\b`, "check": "random"},
	{"kind": "cookie", "pattern": `(?:_gitlab_session|PHPSESSID|JSESSIONID)=(?P<secret>[\w.-]{16,})`, "check": "random"},
	{"kind": "webhook", "pattern": `hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[A-Za-z0-9+/]{20,})`},
	{"kind": "webhook", "pattern": `discord(?:app)?\.com/api/webhooks/\d+/(?P<secret>[\w-]{40,})`},
	{"kind": "webhook", "pattern": `\.webhook\.office\.com/webhookb2/(?P<secret>[\w@/-]{80,})`},
	# Private keys: whole, in part, in base64 again, and PuTTY's.
	{"kind": "private-key", "pattern": concat("", [`-----BEGIN`, _pem, `(?:`, _pem_whole, `|`, _pem_cut_short, `)`])},
	{"kind": "private-key", "pattern": concat("", [`-----(?:BEGIN|END)`, _pem]), "check": "private-key"},
	{
		"kind": "private-key",
		"pattern": `LS0tLS1CRUdJTiB(?:QUklW|SU0EgUFJJ|FQyBQUkl|PUEVOU1NI|FTkNSWV)[A-Za-z0-9+/]{40,}=*`,
	},
	{"kind": "private-key", "pattern": `Private-Lines: \d+\s+(?P<secret>[A-Za-z0-9+/=]{16,}(?:\s+[A-Za-z0-9+/=]{16,})*)`},
	# Passwords that a place names, and no word.
	{"kind": "password-hash", "pattern": `\$(?:2[abxy]|[156y]|apr1|argon2i?d?|scrypt)\$[\w./+=,$]{22,}`},
	{"kind": "token", "pattern": concat("", [_word_start, `[Bb]earer +(?P<secret>[\w.~+/-]{20,}=*)`]), "check": "random"},
	{"kind": "token", "pattern": `://(?P<secret>[\w-]{16,})(?::|:x-oauth-basic)?@[A-Za-z0-9]`, "check": "random"},
	{"kind": "cookie", "pattern": `(?:Cookie|cookie|COOKIE): *(?P<secret>[\w.-]+=[^\r\n"'\\]{8,})`, "check": "random"},
	_password([`://[^\s/?#:@"'<>]*:(?P<secret>[^\s/?#"'<>]+|`, _unescaped, `)@[\w\[]`]),
	_password([`\b[\w.-]{1,32}:(?P<secret>[^\s:"'@]{1,30})@tcp\(`]),
	_password([`(?:IDENTIFIED|identified) (?i:(?:WITH \S+ )?BY) (?:'(?P<secret>[^'\n]+)'|"(?P<secret>[^"\n]+)")`]),
	_password([`IDENTIFIED BY (?P<secret>[^\s"';]+);`]),
	_password([`jdbc:oracle:\w+:\w+/(?P<secret>[^\s@"']+)@`]),
	_password([`(?m)(?:^|[\t\x{feff}])[\w.*-]+:(?:\d{4}\d?|\*):`, _pgpass_name, _pgpass_name, `(?P<secret>\S+)\r?$`]),
	_password([`\bcurl\b`, _options, `(?:-u|--user|--proxy-user)[ =]?["']?[^\s:"']*:`, _argument]),
	_password([`\b(?:mysql|mariadb)[a-z-]*`, _options, `-p["']?`, _argument]),
	_password([`(?:sshpass|docker login|az login|mongo(?:sh|dump|restore)?)\b`, _options, `-p ?["']?`, _argument]),
	_password([`(?:redis-cli`, _options, `-a|sqlcmd`, _options, `-P|ldapsearch`, _options, `-w) ["']?`, _argument]),
	_password([`htpasswd +-\w*b\w* +\S+ +\S+ +["']?`, _argument]),
	_password([`\w:(?P<secret>[^\s"']{1,48})["']? *\| *(?:sudo )?chpasswd`]),
	_password([`(?:auth ?= ?|BasicAuth|Credential|\.login)\(["'][^"'\n]+["'], *["'](?P<secret>[^"'\n]+)["']\)`]),
]

_word(pattern) := concat("", [_word_start, `(?P<secret>`, pattern, `)`])

# A word also starts after a colour code, or an escape such as \n or %20, though these end in a letter or digit.
_word_start := `(?:\b|\[[0-9;]*[mK]|\\[nrt]|%[0-9A-F]{2})`

_password(parts) := {"kind": "password", "pattern": concat("", parts), "check": "literal"}

# A password with /, ? or # that nobody has escaped. It is no port, nor a path before a scope or version.
_unescaped := `[A-Za-z][^\s"'<>@]*[A-Z][^\s"'<>@]*[^\s"'<>@/]`

_pgpass_name := `(?:\*|[A-Za-z_][\w@.-]*):`

_options := `(?:[^\n|;]|\\\r?\n)*? `

_argument := `(?P<secret>[^\s"']+)`

# A presigned link dies without its key id, which is no secret alone.
_presigned := `(?:Credential|[?&;]AWSAccessKeyId)=A[KS]IA(?P<secret>)`

_pem := `[A-Z0-9 ]* PRIVATE KEY(?: BLOCK)?-----`

_pem_whole := concat("", [_pem_filler, `[A-Za-z0-9+/]{12}`, _pem_filler, `-----END`, _pem])

_pem_filler := `[A-Za-z0-9+/=\s\\:,.()-]*?`

_pem_cut_short := `(?:(?:\s|\\[rn])+[A-Za-z0-9+/=]{16,})+`
