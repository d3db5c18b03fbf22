# METADATA
# description: The inbox's own tools, with which agents read threads and propose replies.
package postern.profile.inbox

# METADATA
# description: A proposal sends nothing by itself. Its reply is decided as a call of its own.
# entrypoint: true
action := {"risk": "write"} if input.tool.name == "inbox_propose_reply"
