# METADATA
# description: What the guards of the kanna profile share.
package postern.lib.kanna.app

_one_browser := "It sets the state of one browser, which an MCP client is not."

# Commands that are never run, and why. Every webhooks command changes something; the topic reads them.
excluded := {
	"chat.setDraftProtection": _one_browser,
	"push.*": _one_browser,
	"webhooks.*": "Webhooks hold credentials, so they are changed only in Kanna itself.",
}

# Kanna's tools answer with JSON as text.
fact(name) := json.unmarshal(input.facts[name].content[0].text)
