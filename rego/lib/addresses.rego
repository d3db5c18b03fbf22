# METADATA
# description: Mail addresses and IP addresses, in a form that can be compared.
package postern.lib.addresses

import data.postern.lib.wildcards

# The addresses in a text such as `Ann Lee <ann@example.com>, bo@example.com`, in lower case. It is undefined if any
# part is not that plain: a line break, a comment, a quoted or routed local part, or an @ in a display name.
mailboxes(text) := [lower(found) | some found in regex.find_n(_address, text, -1)] if {
	is_string(text)
	regex.match(_mailbox_list, text)
}

# For allowing: the text has mail addresses and nothing else, and each fits a pattern such as *@example.com.
within(text, patterns) if {
	found := mailboxes(text)
	every address in found {
		wildcards.fits(address, [lower(pattern) | some pattern in patterns], "[^@]*")
	}
}

# An IP address without its brackets. It is undefined for any other text, and for spellings such as 127.1.
ip(text) := bare if {
	is_string(text)
	bare := lower(regex.replace(text, `^\[(.*:.*)\]$`, "$1"))
	net.cidr_is_valid(concat("", [bare, "/32"]))
}

# The IP address is in one of the networks, such as 10.0.0.0/8.
in_networks(text, networks) if {
	address := ip(text)
	some network in networks
	net.cidr_contains(network, address)
}

# The IP address is one of the open internet. See https://www.iana.org/assignments/iana-ipv4-special-registry.
public(text) if {
	in_networks(text, ["0.0.0.0/0", "2000::/3"])
	not in_networks(text, [
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
		"192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3", "2001::/32", "2002::/16",
	])
}

_address := `[\w+'=-]+(?:\.[\w+'=-]+)*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*`

_mailbox := sprintf(` *(?:%s|(?:"[\pL\pM\pN .,'_-]*" *|[\pL\pM\pN .'_-]*)<%s>) *`, [_address, _address])

_mailbox_list := sprintf(`^%s(?:[,;]%s)*$`, [_mailbox, _mailbox])
