package kannatest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
)

// serveModel serves enough of Anthropic's Messages API for a real Kanna's agent
// to follow a script. It lasts as long as the test binary.
var serveModel = sync.OnceValue(func() error {
	address := os.Getenv("POSTERN_TEST_KANNA_MODEL")
	if host, _, _ := net.SplitHostPort(address); !net.ParseIP(host).IsLoopback() {
		return errors.New("it must be a loopback address, such as 127.0.0.1:3211")
	}
	listener, err := net.Listen("tcp", address)
	if err == nil {
		routes := http.NewServeMux()
		routes.HandleFunc("POST /v1/messages", answerAsModel)
		go http.Serve(listener, routes) //nolint:errcheck // it ends with the process
	}
	return err
})

func answerAsModel(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := Parse(string(body))
	prompt, usedTool := latestPrompt(request.List("messages"))
	offers := func(tool string) bool { return request.Find("tools", "name", tool).String() != "" }
	s := readScript(prompt)
	switch {
	case offers("StructuredOutput") && !usedTool: // Kanna wants a title
		streamMessage(w, Preamble, &toolUse{name: "StructuredOutput", input: Object{"title": generatedTitle}})
	case offers("StructuredOutput") || !offers("Bash"):
		streamMessage(w, generatedTitle, nil)
	case s.fails:
		answerJSON(w, http.StatusBadRequest, Object{"type": "error", "error": Object{"type": "invalid_request_error", "message": Failure}})
	case s.tool != nil && !usedTool:
		streamMessage(w, Preamble, s.tool)
	default:
		select {
		case <-s.released:
			streamMessage(w, s.reply, nil)
		case <-r.Context().Done():
		}
	}
}

// latestPrompt finds what the user last said, among the agent's own reminders.
func latestPrompt(messages []Value) (prompt string, usedTool bool) {
	for _, message := range slices.Backward(messages) {
		if message.Text("role") != "user" {
			continue
		}
		blocks := message.List("content")
		if len(blocks) == 0 {
			return message.Text("content"), usedTool
		}
		for _, block := range slices.Backward(blocks) {
			if text := block.Text("text"); text != "" && !strings.HasPrefix(text, "<system-reminder>") {
				return text, usedTool
			}
			usedTool = usedTool || block.Text("type") == "tool_result"
		}
	}
	return "", usedTool
}

func streamMessage(w http.ResponseWriter, text string, tool *toolUse) {
	w.Header().Set("Content-Type", "text/event-stream")
	event := func(kind string, fields Object) {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, toJSON(with(fields, Object{"type": kind})))
	}
	block := func(index int, start, delta Object) {
		event("content_block_start", Object{"index": index, "content_block": start})
		event("content_block_delta", Object{"index": index, "delta": delta})
		event("content_block_stop", Object{"index": index})
	}
	usage, stop := Object{"input_tokens": 10, "output_tokens": 5}, "end_turn"
	event("message_start", Object{"message": Object{"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": "stub", "content": []any{}, "usage": usage}})
	block(0, Object{"type": "text", "text": ""}, Object{"type": "text_delta", "text": text})
	if tool != nil {
		stop = "tool_use"
		block(1, Object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": tool.name, "input": Object{}},
			Object{"type": "input_json_delta", "partial_json": toJSON(tool.input)})
	}
	event("message_delta", Object{"delta": Object{"stop_reason": stop}, "usage": usage})
	event("message_stop", nil)
}
