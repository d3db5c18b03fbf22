package upstream

// FailureKey is the _meta key under which an adapter gives the [Failure] of a tool
// result that has isError. It is not under "postern/", since those keys are removed from results.
const FailureKey = "adapter/failure"

// Failure tells a program what became of a message that a tool was to deliver.
// Without one, the message was not sent.
type Failure string

// The failures that a caller must treat in a way of their own.
const (
	MayHaveArrived Failure = "may_have_arrived" // repeat the call only with the same idempotency key
	NeverArrived   Failure = "never_arrived"    // the key is used up, and its message is nowhere: send it with a new one
	KeyReused      Failure = "key_reused"       // this message was not sent, but another with its key may have been
	ChatNotFound   Failure = "chat_not_found"
)
