# METADATA
# description: A REST app, each of whose tools is one method and path.
package postern.profile.openapi

# METADATA
# description: Risk follows the method. The setting `risk` overrules it, as for a POST that only searches.
# entrypoint: true
action := {"risk": object.get(_risks, input.tool.http.method, "write")} if input.tool.http.method != ""

_risks := {"GET": "read", "HEAD": "read", "DELETE": "destructive"}
