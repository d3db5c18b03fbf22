# METADATA
# description: Host names, origins and URLs, in a form that can be compared.
package postern.lib.hosts

import data.postern.lib.addresses
import data.postern.lib.wildcards

loopback := {"127.0.0.1", "localhost", "[::1]"}

# A host's name has no port, trailing dot or capitals.
name(host) := regex.replace(lower(host), `\.?(:[0-9]*)?$`, "")

# An origin is as browsers send it: no capitals, trailing slash or default port.
origin(text) := regex.replace(trim_suffix(lower(text), "/"), `^(https://.*):443$|^(http://.*):80$`, "$1$2")

# The scheme, host, port and path of an http or https URL. It is undefined for a spelling that parsers read in
# different ways: a user name, a backslash, white space, a host outside ASCII or with escapes, or 0x7f.1 for an address.
url(text) := {"scheme": scheme, "host": host, "port": _port(scheme, parts[3]), "path": parts[4]} if {
	is_string(text)
	not regex.match(`[\\\pZ\p{Cc}]`, text)
	some parts in regex.find_all_string_submatch_n(
		`^([A-Za-z]+)://([\w-]+(?:\.[\w-]+)*|\[[0-9A-Fa-f:.]+\])\.?(?::([1-9][0-9]{0,4}))?(/[^?#]*|)(?:[?#].*)?$`,
		text, 1,
	)
	scheme := lower(parts[1])
	scheme in {"http", "https"}
	host := lower(parts[2])
	_is_plain(host)
}

# For allowing: the URL surely goes to one of the hosts. A pattern without a port stands for the scheme's own.
within(text, patterns) if {
	parsed := url(text)
	some spelling in _spellings(parsed)
	wildcards.fits(spelling, [lower(pattern) | some pattern in patterns], `[\w.-]*`)
}

# For refusing: the URL may go to one of the hosts, on any port. An IPv6 address has too many spellings to tell.
touches(text, _) if not url(text)

touches(text, _) if startswith(url(text).host, "[")

touches(text, patterns) if wildcards.fits(url(text).host, [name(trim_suffix(p, ":*")) | some p in patterns], ".*")

# For refusing: the URL may name this machine or a private network. What a public name resolves to is not seen.
private(text) if not url(text)

private(text) if regex.match(`^[\w-]+$|\.(localhost|local|localdomain|internal|lan|home|corp|arpa)$`, url(text).host)

private(text) if {
	host := url(text).host
	addresses.ip(host)
	not addresses.public(host)
}

_port(scheme, "") := {"http": "80", "https": "443"}[scheme]

_port(_, given) := given if given != ""

# Browsers take a host whose last label is a number for an IPv4 address.
_is_plain(host) if not regex.match(`^\[|(^|\.)([0-9]+|0x[0-9a-f]*)$`, host)

_is_plain(host) if addresses.ip(host)

_spellings(parsed) := {parsed.host, concat(":", [parsed.host, parsed.port])} if {
	parsed.port == _port(parsed.scheme, "")
} else := {concat(":", [parsed.host, parsed.port])}
