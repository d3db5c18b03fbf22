# No pattern can find a secret inside base64, so a team may mask such payloads whole.
package postern.response

mask contains {"path": ["messages", sprintf("%d", [i]), "payload"]} if {
	input.upstream.profile == "nats"
	data.settings.nats.mask_binary
	some i, message in input.result.structuredContent.messages
	message.encoding == "base64"
}
