# A site is opened by a cookie, and the app is told that every request comes from its own pages.
# So only those may use it.
package postern.http

import data.postern.lib.hosts

deny contains {"rule": "site-origin", "message": "Only a site's own pages may use it."} if {
	input.site != ""
	not hosts.origin(input.origin) in {"", input.site}
}
