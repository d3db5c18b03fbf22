package relay

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// With this variable set to a revision, the test binary is a stdio server of that era.
const childVariable = "RELAY_TEST_CHILD"

func runChild(revision string) {
	fmt.Println("a banner, as children print them")
	s := newServerWith(mcp.ServerOptions{SupportedProtocolVersions: []string{revision}})
	tool := func(name string, run func(context.Context, *mcp.CallToolRequest) string) {
		s.tool(name, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return say(run(ctx, r)), nil
		})
	}
	tool("environment", func(context.Context, *mcp.CallToolRequest) string {
		fmt.Fprintln(os.Stderr, "my key is", os.Getenv("API_KEY"), "and SEKRET-1")
		return strings.Join(os.Environ(), "\n")
	})
	tool("capabilities", func(_ context.Context, r *mcp.CallToolRequest) string {
		offered := r.ClientCapabilities()
		return fmt.Sprint(offered.Elicitation != nil, offered.Sampling != nil, offered.RootsV2 != nil) //nolint:staticcheck // clients still offer them
	})
	tool("spawn", func(context.Context, *mcp.CallToolRequest) string {
		grandchild := exec.Command("sleep", fmt.Sprint(2*harness.Patience.Seconds()))
		if err := grandchild.Start(); err != nil {
			return err.Error()
		}
		return fmt.Sprint(os.Getpid(), grandchild.Process.Pid)
	})
	tool("chatter", func(context.Context, *mcp.CallToolRequest) string {
		fmt.Println("debug: working")
		return "done"
	})
	tool("hang", func(ctx context.Context, _ *mcp.CallToolRequest) string {
		_ = exec.Command("sh", "-c", fmt.Sprint("kill -STOP ", os.Getpid())).Run()
		<-ctx.Done()
		return ""
	})
	tool("exit", func(context.Context, *mcp.CallToolRequest) string {
		os.Exit(3)
		return ""
	})
	_ = s.Run(context.Background(), &mcp.StdioTransport{})
}
