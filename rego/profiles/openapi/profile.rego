# METADATA
# description: A REST app, each of whose tools is one method and path.
package postern.profile.openapi

# METADATA
# description: The adapter marks GET and HEAD as read-only.
# entrypoint: true
action := {"risk": "read"} if input.tool.annotations.readOnlyHint == true
