# METADATA
# description: Host names and origins, in a form that can be compared.
package postern.lib.hosts

loopback := {"127.0.0.1", "localhost", "[::1]"}

# A host's name has no port, trailing dot or capitals.
name(host) := regex.replace(lower(host), `\.?(:[0-9]*)?$`, "")

# An origin is as browsers send it: no capitals, trailing slash or default port.
origin(url) := regex.replace(trim_suffix(lower(url), "/"), `^(https://.*):443$|^(http://.*):80$`, "$1$2")
