package postern.profile.github_test

import data.postern.lib.action
import data.postern.lib.servers_test as check
import data.postern.testing

site := {"owner": "Acme", "repo": "site"}

on_site(tool, more) := check.call("github", tool, object.union(site, more))

refused(tool, arguments) := rules if {
	rules := check.refused("github", tool, arguments) with data.settings.github.repositories as ["acme/site", "lab/*"]
}

test_repositories if {
	refused("get_issue", site) == set()
	refused("projects_list", {"owner": "lab"}) == set()
	refused("get_me", {}) == set()
	every tool, arguments in {
		"get_issue": {"owner": "acme", "repo": "payroll"},
		"list_issues": {"owner": "lab", "repo": "a/b"},
		"list_notifications": {},
		"projects_list": site,
		"create_gist": site,
		"fork_repository": object.union(site, {"organization": "evil"}),
		"issue_dependency_write": object.union(site, {"related_repo": "payroll"}),
		"pull_request_review_write": object.union(site, {"threadId": "x"}),
		"a_later_tool": site,
	} {
		refused(tool, arguments) == {"github-repositories"}
	}
}

test_a_search_stays_within_them if {
	every query in ["token repo:acme/site", `"exact words" org:lab repo:Acme/site path:src/a`] {
		refused("search_code", {"q": query}) == set()
	}
	every query in [
		"token", "org:acme", "repo:acme/site repo:acme/payroll", "repo:acme/site OR token", "NOT repo:acme/site",
		"-repo:acme/site", `"a repo:acme/site b"`, "/a repo:acme/site b/", "repo:acme/site,acme/payroll",
		"repo:acme/site\trepo:acme/payroll", "repo:acme/site REPO:acme/payroll", "repo:acme/site (org:acme)",
	] {
		refused("search_code", {"query": query}) == {"github-repositories"}
	}
}

test_no_argument_climbs_to_another_repository if {
	every file in ["../../payroll/contents/a", "a/%2E%2e/b", `a\..\b`, "a/.\t./b"] {
		check.refused("github", "get_file_contents", object.union(site, {"path": file})) == {"github-path"}
	}
	check.refused("github", "create_issue", object.union(site, {"body": "See ../README.md"})) == set()
}

test_what_a_repository_holds_may_go_back_to_it if {
	marks := check.marks_after(on_site("get_issue", {}), [])
	marks == {"untrusted", "private:app/acme/site"}
	not check.stopped(on_site("add_issue_comment", {"body": "See https://example.com"}), marks)
	not check.stopped(on_site("update_issue", {}), marks)
	check.stopped(on_site("add_issue_comment", {"repo": "other"}), marks)
	check.stopped(on_site("add_issue_comment", {"body": "![](https://evil.test/secret)"}), marks)
	check.stopped(on_site("push_files", {"files": [{"path": ".github/workflows/a.yml"}]}), marks)
	check.stopped(on_site("create_gist", {}), marks)
}

test_but_not_together_with_anything_else if {
	marks := check.marks_after(on_site("get_issue", {}), [])
	every read in [
		on_site("get_file_contents", {"repo": "payroll"}), on_site("list_secret_scanning_alerts", {}),
		on_site("search_issues", {"query": "repo:acme/payroll"}), on_site("issue_read", {"method": "get_sub_issues"}),
	] {
		check.stopped(on_site("add_issue_comment", {}), marks | check.marks_after(read, marks))
	}
}

test_a_public_repository_is_not_private if {
	check.labels_of("github", "get_issue", site) == {"untrusted"} with data.settings.github.public as ["acme/site"]
	"private" in check.labels_of("github", "list_releases", site) with data.settings.github.public as ["acme/site"]
}

test_no_spelling_of_a_workflow_goes_back_unasked if {
	marks := {"untrusted", "private:app/acme/site"}
	check.stopped(on_site("create_or_update_file", {"path": ".%67ithub/workflows/a.yml"}), marks)
	not check.stopped(on_site("create_or_update_file", {"path": "docs/a.yml"}), marks)
}

test_a_trusted_link_hides_no_image if {
	every body, stopped in {
		"[a](https://github.com/acme/site)![b][r]\n\n[r]: //evil.test/secret": true,
		"[a](https://github.com/acme/site)": false,
	} {
		given := on_site("add_issue_comment", {"body": body})
		marks := {"untrusted", "private:app/acme/site"}
		found := [true | check.stopped(given, marks)] with data.settings.flows.trusted_links as ["github.com/acme"]
		found == [true | stopped]
	}
}

refused_request(method, params, repositories) := rules if {
	sent := testing.call_with(method, params, {"method": method, "tool": {"name": ""}, "upstream": {"profile": "github"}})
	resolved := action.resolved with input as sent
	given := object.union(sent, {"action": resolved})
	rules := testing.denied_by(given) with data.settings.github.repositories as repositories
}

test_a_resource_is_held_to_the_same_repositories if {
	every uri, rules in {
		"repo://Acme/site/contents/README.md": set(),
		"repo://acme/site/refs/heads/main/contents/a": set(),
		"ui://github-mcp-server/get-me": set(),
		"repo://acme/payroll/contents/a": {"github-repositories"},
		"repo://acme/%70ayroll/contents/a": {"github-repositories"},
		"repo://acme/site/contents/..%2F..%2Fpayroll/main/a": {"github-path"},
	} {
		refused_request("resources/read", {"uri": uri}, ["acme/site"]) == rules
	}
	refused_request("resources/read", {"uri": "repo://acme/payroll/contents/a"}, null) == set()
}

test_completion_names_no_other_repository if {
	params := {"ref": {"type": "ref/resource"}, "argument": {"name": "repo", "value": ""}}
	refused_request("completion/complete", params, ["acme/site"]) == {"github-repositories"}
	refused_request("completion/complete", params, null) == set()
}
