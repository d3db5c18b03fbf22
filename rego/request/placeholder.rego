# An agent that reads a masked document and saves it again would overwrite the real secret.
package postern.request

deny contains {
	"rule": "placeholder",
	"message": concat(" ", [
		"The arguments contain the placeholder of a masked secret, and writing it would destroy that secret.",
		"Leave that part unchanged.",
	]),
} if {
	data.settings.refuse_placeholder
	input.action.risk != "read"
	input.action.has_placeholder
}
