package postern.login_roles_test

import data.postern.login

roles(caller) := found if {
	found := login.role with input as {
		"kind": "admin",
		"issuer": "https://id.example",
		"admin_groups": ["security"],
		"caller": object.union({"subject": "u1", "email": "ann@example.com", "groups": []}, caller),
	}
}

test_the_admin_password_is_the_owner if {
	login.role == {"owner"} with input as {"kind": "admin_password"}
}

test_admin_groups_are_administrators if {
	roles({"groups": ["security"]}) == {"administrator"}
	roles({"groups": ["Security"]}) == set()
}

test_each_list_gives_its_role if {
	roles({}) == {"viewer"} with data.settings.login.viewers as [{"emails": ["*@example.com"]}]
	roles({"groups": ["leads"]}) == {"approver"} with data.settings.login.approvers as [{"groups": ["leads"]}]
	roles({}) == {"owner"} with data.settings.login.owners as [{"subjects": ["u1"]}]
}

test_another_provider_gives_no_role if {
	roles({}) == set() with data.settings.login.owners as [{"subjects": ["u1"], "issuer": "https://other.example"}]
}
