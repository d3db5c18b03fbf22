# These tools are hidden as well. The denials catch an action that is reached through another, visible tool.
package postern.request

import data.postern.lib.match
import data.postern.lib.tools

deny contains {"rule": "tools", "message": "This caller may not use this tool."} if {
	match.tool_use
	tools.forbidden
}

deny contains {
	"rule": "unaccepted-tool",
	"message": "This tool is new or has changed. An administrator can accept it with `postern tools accept`.",
} if {
	input.method == "tools/call"
	tools.withheld
}
