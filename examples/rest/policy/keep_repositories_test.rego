package examples.keep_repositories_test

import data.postern.testing

refused(method, path) if {
	call := testing.call_with("any", {}, {"tool": {"http": {"method": method, "path": path}}})
	"keep-repositories" in testing.denied_by(call)
}

test_a_repository_stays if refused("DELETE", "/repos/{owner}/{repo}")

test_it_can_be_read if not refused("GET", "/repos/{owner}/{repo}")

test_a_label_can_go if not refused("DELETE", "/repos/{owner}/{repo}/labels/{id}")
