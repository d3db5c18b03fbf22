package mcp

import (
	"log/slog"
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

// The reference server has no option for its address.
const onLoopback = `--import=data:text/javascript,import net from "node:net";const {listen}=net.Server.prototype;` +
	`net.Server.prototype.listen=function(port,done){return listen.call(this,port,"127.0.0.1",done)}`

func everythingOverHTTP(t *testing.T, program string) Options {
	addr := harness.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	server := exec.CommandContext(t.Context(), "node", onLoopback, program, "streamableHttp")
	server.Env = []string{"PORT=" + port, "PATH=" + os.Getenv("PATH")}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // it is killed
	harness.Eventually(t, "the server", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return Options{URL: "http://" + addr + "/mcp"}
}

// Its research tool requires a task. Where the client can be asked, the task has a question.
func TestTheReferenceServersTaskRunsForEveryClient(t *testing.T) {
	const call = `{"name":"simulate-research-query","arguments":{"topic":"gates","ambiguous":true}`
	program := harness.NodeTool(t, "mcp-server-everything")
	for name, options := range map[string]Options{"HTTP": everythingOverHTTP(t, program), "stdio": {Command: []string{program, "stdio"}}} {
		options.Log = slog.New(slog.DiscardHandler)
		made, err := New(options)
		if err != nil {
			t.Fatal(err)
		}
		defer made.Close()
		f := &fixture{app: made.(*app), t: t}
		var calls []*transcript
		for _, kind := range clientKinds {
			c := f.client(kind, "ann", canElicit)
			c.NeedsTask = true
			calls = append(calls, c.start(wire.CallTool, call+`}`))
			if kind == modernClient {
				continue
			}
			owner, stranger := f.client(kind, "bob", canElicit), f.client(kind, "cy", canElicit)
			created := owner.ask(wire.CallTool, call+`,"task":{}}`)
			task := taskParams(createdTask(created.response))
			contains(t, stranger.ask(wire.CancelTask, task).text(), "not found")
			owner.Session = created.session
			contains(t, owner.ask(wire.GetTask, task).all, `"status"`)
			calls = append(calls, owner.start(wire.TaskResult, task))
		}
		for _, call := range calls {
			contains(t, call.wait().text(), "# Research Report: gates")
			if name == "HTTP" {
				contains(t, call.all, "elicitation/create", "**Clarification**: User accepted")
			}
		}
	}
}
