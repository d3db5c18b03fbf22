# What someone may do in the console. The highest role counts, and with none they stay out.
# This is asked on every page, so taking someone off a list applies at once.
package postern.login

import data.postern.lib.entrants

role contains "owner" if input.kind == "admin_password"

role contains "administrator" if {
	input.kind == "admin"
	some group in input.admin_groups
	group in input.caller.groups
}

role contains name if {
	input.kind == "admin"
	some name, entries in {
		"viewer": data.settings.login.viewers,
		"approver": data.settings.login.approvers,
		"administrator": data.settings.login.administrators,
		"owner": data.settings.login.owners,
	}
	entrants.listed(entries)
}
