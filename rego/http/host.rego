# A web page can point its own name at this machine (DNS rebinding), but cannot change the Host that it sends.
package postern.http

import data.postern.lib.addresses
import data.postern.lib.hosts
import data.postern.lib.match

deny contains {"rule": "host", "message": concat(" ", ["This server does not answer to that Host.", _host_mend])} if {
	not _host_known
}

# With a tunnel's name under hosts alone, sign-in would still send clients to the loopback address.
default _host_mend := "If clients reach it there, as through a tunnel, set public_url (--public-url) to that address."

_host_mend := "If its name has changed, set public_url. For a second name, add that to policy.settings.hosts." if {
	not regex.match(`^https?://(localhost|127\.[\d.]+|\[::1\])(:\d+)?$`, data.server.public_url)
}

_host_known if hosts.name(input.host) in hosts.loopback

_host_known if input.site != ""

# Kubernetes and load balancers probe by address, which is no name that a page could rebind.
_host_known if {
	input.path in {"/healthz", "/readyz"}
	addresses.ip(hosts.name(input.host))
}

_host_known if {
	name := hosts.name(input.host)
	name != ""
	some known in array.concat(data.server.hosts, data.settings.hosts)
	match.pattern(hosts.name(known), name)
}
