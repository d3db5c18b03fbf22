# Sampling lets an upstream put its own prompts to the client's model, at the client's cost.
package postern.response

deny contains {
	"rule": "sampling",
	"message": "The app asked to use the client's model (sampling), which is off. See policy.settings.sampling.",
} if {
	not data.settings.sampling
	input.kind == "question"
	input.result.method == "sampling/createMessage"
}
