# METADATA
# description: A NATS bus, of which callers may capture the subjects that list_subjects gives.
package postern.profile.nats

# METADATA
# description: Watching the bus changes nothing on it.
# entrypoint: true
action := {"risk": "read"} if input.tool.name in {"capture_messages", "list_subjects", "whoami"}
