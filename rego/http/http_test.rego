package postern.http_test

denied(host, origin) := rules if {
	server := {"hosts": ["10.0.0.5:8780", ":443", "mcp.example.com"], "public_url": "https://mcp.example.com"}
	entries := data.postern.http.deny with input as {"host": host, "origin": origin} with data.server as server
	rules := {entry.rule | some entry in entries}
}

test_own_hosts_in_any_spelling if {
	every host in ["127.0.0.1:1", "LocalHost", "localhost.:80", "[::1]", "[::1]:9", "10.0.0.5", "MCP.example.com.:443"] {
		denied(host, "") == set()
	}
}

test_other_hosts if {
	every host in ["", ":443", "other.example", "localhost.other.example", "localhost:80.other.example", "[::2]", "*"] {
		denied(host, "") == {"host"}
	}
}

host_advice(public_url) := entry.message if {
	server := {"hosts": [], "public_url": public_url}
	some entry in data.postern.http.deny with input as {"host": "a.example", "origin": ""} with data.server as server
}

test_a_tunnel_is_told_to_set_public_url if {
	contains(host_advice("http://127.0.0.1:8780"), "set public_url")
	not contains(host_advice("http://127.0.0.1:8780"), "settings.hosts")
	contains(host_advice("https://mcp.example.com"), "settings.hosts")
}

test_extra_hosts if {
	denied("a.tunnel.example", "") == set() with data.settings.hosts as ["*.Tunnel.example"]
	denied("atunnel.example", "") == {"host"} with data.settings.hosts as ["*.Tunnel.example"]
}

test_own_origins if {
	denied("127.0.0.1:8780", "https://mcp.example.com") == set()
	denied("mcp.example.com:443", "https://mcp.example.com") == set()
	denied("localhost:8780", "http://localhost:8780") == set()
}

test_other_origins if {
	denied("localhost:8780", "http://localhost:3000") == {"origin"}
	every origin in ["null", "https://claude.ai", "http://mcp.example.com", "https://mcp.example.com:8443"] {
		denied("mcp.example.com", origin) == {"origin"}
	}
}

test_listed_origins if {
	origins := ["https://Claude.ai:443/", "http://localhost:*", "https://*.example.org"]
	every origin in ["https://claude.ai", "http://localhost:6274", "https://a.example.org"] {
		denied("mcp.example.com", origin) == set() with data.settings.origins as origins
	}
	every origin in ["https://claude.ai.other.example", "http://claude.ai", "https://aexample.org"] {
		denied("mcp.example.com", origin) == {"origin"} with data.settings.origins as origins
	}
}

test_only_the_send_button_takes_any_origin if {
	from_ntfy := {"host": "localhost", "origin": "https://ntfy.example", "method": "POST", "path": "/inbox/send/abc"}
	count(data.postern.http.deny) == 0 with input as from_ntfy
	every change in [{"method": "GET"}, {"path": "/mcp"}, {"path": "/inbox/send/../../mcp"}, {"host": "other.example"}] {
		count(data.postern.http.deny) == 1 with input as object.union(from_ntfy, change)
	}
}

denied_request(request) := rules if {
	server := {"hosts": ["mcp.example.com"], "public_url": "https://mcp.example.com"}
	entries := data.postern.http.deny with input as object.union({"origin": "", "site": "", "path": "/"}, request)
		with data.server as server
		with data.settings.origins as ["https://*.example.com"]
	rules := {entry.rule | some entry in entries}
}

test_a_probe_may_name_any_address if {
	every host in ["10.244.1.7:8780", "[fd00::7]:8780", "10.244.1.7"] {
		denied_request({"host": host, "path": "/readyz"}) == set()
		denied_request({"host": host, "path": "/healthz"}) == set()
		denied_request({"host": host, "path": "/mcp"}) == {"host"}
	}
	denied_request({"host": "other.example", "path": "/readyz"}) == {"host"}
}

test_only_its_own_pages_use_a_site if {
	site := {"host": "app.example.com", "site": "https://app.example.com"}
	denied_request(site) == set()
	denied_request(object.union(site, {"origin": "https://app.example.com"})) == set()
	every origin in ["https://mcp.example.com", "https://listed.example.com", "http://app.example.com", "null"] {
		"site-origin" in denied_request(object.union(site, {"origin": origin}))
	}
}
