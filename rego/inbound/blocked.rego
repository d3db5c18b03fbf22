# A message that is denied here is not stored, and reaches no agent.
package postern.inbound

import data.postern.lib.inbox

deny contains {"rule": "blocked-thread", "message": "The thread is in blocked_threads."} if {
	inbox.listed(inbox.guardrails(input.source).blocked_threads, input.thread)
}

deny contains {"rule": "blocked-sender", "message": "The sender is in blocked_senders."} if {
	inbox.listed(inbox.guardrails(input.source).blocked_senders, input.sender)
}
