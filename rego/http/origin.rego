# Browsers name the page behind a request in Origin. Other clients send none, and are served.
package postern.http

import data.postern.lib.hosts
import data.postern.lib.match

deny contains {
	"rule": "origin",
	"message": "Pages from that Origin may not use this server. If they should, add it to policy.settings.origins.",
} if {
	input.origin != ""
	not hosts.origin(input.origin) in _own_origins
	not _origin_listed
	not _send_button
}

# A notification's Send button is pressed in the page of ntfy or the like. Its URL is its
# only credential, so a page can do nothing there that any program with the URL could not.
_send_button if {
	input.method in {"POST", "OPTIONS"}
	regex.match(`^/inbox/send/[^/]+$`, input.path)
}

_origin_listed if {
	some listed in data.settings.origins
	match.pattern(hosts.origin(listed), hosts.origin(input.origin))
}

_own_origins contains hosts.origin(data.server.public_url)

# The Host is one of ours, or the host guard refuses the request.
_own_origins contains hosts.origin(concat("", ["https://", input.host]))

# Anyone on the network can forge a plain HTTP page under a public name, so only loopback counts.
_own_origins contains hosts.origin(concat("", ["http://", input.host])) if hosts.name(input.host) in hosts.loopback
