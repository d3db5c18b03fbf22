# A binary format can hide a secret from every pattern, so a team may mask all such payloads.
package postern.response

mask contains {"path": ["messages", sprintf("%d", [i]), "payload"]} if {
	input.upstream.profile == "nats"
	data.settings.nats.mask_binary
	some i, message in input.result.structuredContent.messages
	message.encoding == "base64"
}
