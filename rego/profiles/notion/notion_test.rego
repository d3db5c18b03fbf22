package postern.profile.notion_test

import data.postern.lib.servers_test as check

page := "0123abcd-0000-4000-8000-00000000000a"

listed := ["0123ABCD00004000800000000000000A"]

refused(tool, arguments) := rules if {
	rules := check.refused("notion", tool, arguments) with data.settings.notion.write_to as listed
}

test_searching_is_reading if check.risk("notion", "API-post-search", {}) == "read"

test_writes_go_to_listed_pages_only if {
	refused("API-patch-block-children", {"block_id": page}) == set()
	refused("API-post-page", {"parent": {"type": "page_id", "page_id": page}}) == set()
	refused("API-retrieve-a-page", {"page_id": "other"}) == set()
	every parent in [{"page_id": "other"}, {"type": "workspace"}, {"workspace": true}, `{"page_id": "other"}`] {
		refused("API-move-page", {"page_id": page, "parent": parent}) == {"notion-write-to"}
	}
	refused("API-delete-a-block", {"block_id": "other", "page_id": page}) == {"notion-write-to"}
}

test_a_trusted_link_ends_where_the_app_ends_it if {
	every url, stopped in {
		"https://example.com/wiki/a.png": false,
		"https://example.com|@evil.test/secret": true,
		"https://example.com @evil.test/secret": true,
		"https://example.com\t.evil.test/secret": true,
		"https://example.org/wiki/a|/../../secret": true,
	} {
		given := check.call("notion", "API-post-page", {"cover": {"external": {"url": url}}})
		flows := {"trusted": [{"upstreams": ["app"]}], "trusted_links": ["example.com", "example.org/wiki"]}
		found := [true | check.stopped(given, {"untrusted", "private"})] with data.settings.flows as flows
		found == [true | stopped]
	}
}
