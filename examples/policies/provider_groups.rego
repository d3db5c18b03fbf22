# Each upstream named here is for certain groups of the identity provider. The others stay open.
package postern.request

_groups_by_upstream := {
	"billing": {"finance", "admins"},
	"deploy": {"platform", "admins"},
}

deny contains {"rule": "groups", "message": sprintf("This app is for the groups %s.", [concat(", ", groups)])} if {
	groups := _groups_by_upstream[input.upstream.name]
	every group in input.caller.groups {
		not group in groups
	}
}
