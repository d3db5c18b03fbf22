package postern.profile.fetch_test

import data.postern.lib.servers_test as check

refused(url) := check.refused("fetch", "fetch", {"url": url})

test_only_the_open_internet_by_default if {
	refused("https://example.com:8443/a") == set()
	every url in ["http://localhost:8780/", "http://10.0.0.1/", "http://0x7f.1/", "file:///etc/passwd", ["x"]] {
		refused(url) == {"fetch-hosts"}
	}
}

test_listed_hosts if {
	hosts := ["*.example.com", "wiki.internal"]
	refused("https://docs.example.com/") == set() with data.settings.fetch.hosts as hosts
	refused("http://wiki.internal/") == set() with data.settings.fetch.hosts as hosts
	refused("https://evil.test/") == {"fetch-hosts"} with data.settings.fetch.hosts as hosts
}

test_an_internal_page_is_private if {
	"private" in check.labels_of("fetch", "fetch", {"url": "http://wiki.internal/"})
	check.labels_of("fetch", "fetch", {"url": "https://example.com/"}) == {"untrusted", "outward"}
}
