package postern.response

import data.postern.lib.flows
import data.postern.lib.labels

# An app may label its own results. That adds marks, and never takes one away.
mark contains flows.mark(label) if {
	flows.enabled
	some key, label in {"integrity": "untrusted", "confidentiality": "private"}
	input.ifc[key] == label
	not label in labels.given
}

# A description is a prompt to the model, and nobody has accepted these.
mark contains flows.mark("untrusted") if {
	flows.enabled
	count(input.unaccepted) > 0
}
