# Interns may read and nothing else. They are the group "interns", and tokens named intern-….
package postern.request

import data.postern.lib.match

deny contains {"rule": "interns-read-only", "message": "Interns may only read. Ask your mentor to do this."} if {
	match.caller(["group:interns", "token:intern-*"])
	input.action.risk != "read"
}
