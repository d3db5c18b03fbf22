# METADATA
# description: What the personal data of the setting masks.personal looks like.
package postern.lib.personal

formats := {
	"card": [{"pattern": _card, "check": "luhn"}],
	"iban": [
		{"pattern": `\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,4})?\b`, "check": "iban"},
		{"pattern": `\b[a-z]{2}\d\d(?: ?[a-z0-9]{4})(?: ?\d{4}){1,6}(?: ?\d{1,4})?\b`, "check": "iban"},
	],
	"email": [{"pattern": concat("|", [_not_email, _email])}],
	"phone": [
		{"pattern": `\+[1-9]\d{0,2}[ .-]?(?:\(\d{1,4}\)[ .-]?)?\d(?:[ .-]?\d){5,13}`, "check": "phone"},
		{"pattern": `(?:\b1[ .-])?(?:\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])\d{3}[ .-]\d{4}\b`, "check": "phone"},
		{"pattern": `(?:\(0[1-9]\d{0,3}\) ?|\b0[1-9]\d{0,3}[ -])\d{3,4}[ -]?\d{3,4}\b`, "check": "phone"},
		{"pattern": `\b0[1-9](?:[ .]\d\d){4}\b`, "check": "phone"},
	],
}

# Digits alone are a phone number only under a name that says so.
phone_stems := ["phone", "mobile", "tel", "fax", "msisdn", "whatsapp"]

phone_rule := {
	"name": `(?:^|_)(?:\w*phones?|mobile|tel|fax|msisdn|whats_?app)(?:_(?:numbers?|no|e))?$`,
	"matches": `^\+?[\d(][\d ()./-]{5,18}\d$`,
	"kind": "phone",
	"personal": true,
}

# By their issuers' first digits, so that few ids and times pass for cards.
_card := concat("|", [
	`\b(?:4\d{3}|5[0-8]\d\d|2[2-7]\d\d|6[0245]\d\d|35\d\d)(?:[ -]?\d{4}){3}\b`,
	`\b3[04678]\d\d[ -]?\d{6}[ -]?\d{4,5}\b`,
])

_email := `(?P<secret>[\pL\d_][\pL\d_.%+'-]{0,62}@[\pL\d-]+(?:\.[\pL\d-]+)*\.\pL{2,})`

_not_email := `(?:\bgit@|[\w.-]{1,63}@\dx\.[a-z])(?P<secret>)`
