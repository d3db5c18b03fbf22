package postern.profile.playwright_test

import data.postern.lib.servers_test as check

refused(tool, arguments) := check.refused("playwright", tool, arguments)

labels_of(tool, arguments) := check.labels_of("playwright", tool, arguments)

test_a_filename_makes_a_read_destructive if {
	check.risk("playwright", "browser_snapshot", {}) == "read"
	check.risk("playwright", "browser_snapshot", {"filename": "audit.jsonl"}) == "destructive"
}

test_tabs if {
	check.risk("playwright", "browser_tabs", {"action": "list"}) == "read"
	not "outward" in labels_of("browser_tabs", {"action": "list"})
	"outward" in labels_of("browser_tabs", {"action": "new", "url": "https://example.com"})
}

test_urls_and_files if {
	refused("browser_navigate", {"url": "https://example.com"}) == set()
	refused("browser_navigate", {"url": "about:blank"}) == set()
	refused("browser_navigate", {"url": "javascript:fetch('/')"}) == {"playwright-hosts"}
	refused("browser_tabs", {"action": "new", "url": "http://localhost:8780/console"}) == {"playwright-hosts"}
	refused("browser_file_upload", {"paths": ["/home/ann/.ssh/id_rsa"]}) == {"filesystem-never"}
	refused("browser_snapshot", {"filename": "../postern.yaml"}) == {"filesystem-path"}
}

test_a_browser_that_is_signed_out_sees_nothing_private if {
	"private" in labels_of("browser_click", {})
	labels_of("browser_click", {}) == {"untrusted", "outward"} with data.settings.playwright.signed_out as ["app"]
	"private" in labels_of("browser_click", {}) with data.settings.playwright.signed_out as ["other"]
	"private" in labels_of("browser_file_upload", {}) with data.settings.playwright.signed_out as ["app"]
}
