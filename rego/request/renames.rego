package postern.request

deny contains {
	"rule": "unaccepted-tool",
	"message": concat(" ", [
		"This tool is new, and a tool that policy restricts by name has gone, so it may be that one renamed.",
		"An administrator can check the policy and then accept it with `postern tools accept`.",
	]),
} if {
	input.tool.status == "withheld"
}
