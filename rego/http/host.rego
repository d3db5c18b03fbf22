# A web page can point its own name at this machine (DNS rebinding), but cannot change the Host that it sends.
package postern.http

import data.postern.lib.hosts
import data.postern.lib.match

deny contains {
	"rule": "host",
	"message": "This server does not answer to that Host. If it should, add the name to policy.settings.hosts.",
} if {
	not _host_known
}

_host_known if hosts.name(input.host) in hosts.loopback

_host_known if {
	name := hosts.name(input.host)
	name != ""
	some known in array.concat(data.server.hosts, data.settings.hosts)
	match.pattern(hosts.name(known), name)
}
