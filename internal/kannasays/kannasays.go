// Package kannasays has the words by which the Kanna adapter's errors tell what became of a message.
// The adapter writes them and the inbox reads them, since a tool's error is only text.
package kannasays

// Sent starts an error, and FindsOut and NoChatShows stand inside one.
const (
	Sent        = "the message was sent"
	FindsOut    = "finds out without sending twice"
	NoChatShows = "no chat shows its message"
)

// Chat is what [NotFound] says is missing when a chat has been deleted.
const Chat = "Chat"

// NotFound starts the error for an id that Kanna does not know.
func NotFound(what string) string { return what + " not found" }
