# Who may enter, of those whom an outside provider vouches for. This is asked again
# while their tokens are in use, so taking someone off a list shuts them out.
package postern.login

import data.postern.lib.entrants

deny contains {
	"rule": "login-people",
	"message": concat(" ", array.flatten([
		"This account may not sign in here.",
		_lacking(data.settings.login.people),
		"An administrator can add the account to policy.settings.login.people.",
	])),
} if {
	input.kind == "person"
	not entrants.listed(data.settings.login.people)
}

deny contains {
	"rule": "login-token-holders",
	"message": concat(" ", array.flatten([
		"This account's tokens are not accepted here.",
		_lacking(data.settings.login.token_holders),
		"An administrator can add the account to login.token_holders.",
	])),
} if {
	input.kind == "issuer_token"
	not entrants.listed(data.settings.login.token_holders)
}

# Supabase gives real tokens to visitors who have no account.
deny contains {"rule": "login-anonymous", "message": "Anonymous accounts may not sign in here."} if {
	input.kind in {"person", "issuer_token", "admin"}
	input.caller.attributes.is_anonymous == true
}

# Entra leaves out all groups above 200, which would slip past every rule that denies by group.
deny contains {
	"rule": "login-groups-left-out",
	"message": "The provider left out this account's groups. Have it send only those assigned to this application.",
} if {
	input.kind in {"person", "issuer_token"}
	count(input.caller.groups) == 0
	_groups_left_out
}

_groups_left_out if input.caller.attributes.hasgroups

_groups_left_out if input.caller.attributes._claim_names.groups # regal ignore:leaked-internal-reference

# What the entries go by and the provider did not vouch for, which is often the real cause of a refusal.
_lacking(entries) := sort({why |
	some entry in entries
	entrants.issuer_fits(entry)
	some selector, why in _not_sent
	entry[selector]
})

_not_sent["groups"] := "The provider sent no groups for it; check the scopes asked for, and groups_claim." if {
	count(input.caller.groups) == 0
}

_not_sent["emails"] := _no_email if input.caller.email == ""

default _no_email := "The provider sent no verified email address for it; check email_claim."

_no_email := "It is a private Google account, not one that its domain manages, so its address does not count." if {
	input.issuer == "https://accounts.google.com"
	input.caller.attributes.email_verified
} else := "The provider has not verified its email address, so that does not count." if {
	input.caller.attributes.email
}
