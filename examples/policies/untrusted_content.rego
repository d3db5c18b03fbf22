# Text from strangers can steer an agent. For an hour after reading some, sending needs approval.
package postern.request

mark contains {"name": "read-untrusted", "for": "1h"} if input.action.name in {"read_inbox", "fetch_url"}

hold contains {"rule": "send-after-reading", "message": "The caller has recently read text from strangers."} if {
	input.action.name in {"send_email", "post_message"}
	"read-untrusted" in input.caller.marks
}
