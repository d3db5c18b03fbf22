package postern.request

import data.postern.lib.flows

# Marks are set before the call leaves. So an error counts too, and no send can carry an answer ahead of its mark.
mark contains flows.mark(name) if {
	flows.enabled
	some name in flows.taken_in
}

record contains {"rule": "flow", "message": message} if {
	data.settings.flows.action == "record"
	message := flows.objection
}

hold contains {"rule": "flow", "message": message} if {
	data.settings.flows.action == "hold"
	message := flows.objection
}

deny contains {"rule": "flow", "message": message} if {
	data.settings.flows.action == "deny"
	message := concat(" ", [flows.objection, "An administrator can clear the caller's marks."])
}
