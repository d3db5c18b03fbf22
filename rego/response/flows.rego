# An app may label its own results. That adds marks, and never takes one away.
package postern.response

import data.postern.lib.flows
import data.postern.lib.labels

mark contains flows.mark(label) if {
	flows.enabled
	some key, label in {"integrity": "untrusted", "confidentiality": "private"}
	input.ifc[key] == label
	not label in labels.given
}
