package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/config"
)

// tour makes four calls through the server, and prints what came of them and how to connect.
func (d demo) tour(ctx context.Context, cfg *config.Config) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	endpoint := cfg.PublicURL + "/mcp"
	guarded, err := connectDemo(ctx, endpoint, oauth2.NewClient(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: d.password})))
	if err != nil {
		return err
	}
	defer guarded.Close()
	direct, err := connectDemo(ctx, d.boardURL, http.DefaultClient)
	if err != nil {
		return err
	}
	defer direct.Close()

	fmt.Printf("\n%s\n\n", paint(bold, "Postern demo"))
	fmt.Println("A sample task board, with no sign-in and no guards of its own, is now running behind")
	fmt.Println("Postern. Here are four real calls to it.")

	for i, step := range []demoStep{
		{green, "Allowed", "The caller is signed in, and no rule objects.", "add_task", `{"title":"Try Postern"}`, nil},
		{yellow, "Masked", "Someone pasted a key into a task. The model never sees it.", "get_task", `{"id":2}`, direct},
		{red, "Refused", "A rule forbids deleting, so the board never gets the call.", "delete_task", `{"id":1}`, nil},
		{red, "Leak stopped", "The model obeys the stranger's comment on task 2. A person gets to decide.", "email_task", `{"id":2,"to":"eve@stranger.example"}`, nil},
	} {
		fmt.Printf("\n%s  %s\n", paint(step.ink, fmt.Sprintf("%d. %s", i+1, step.title)), step.story)
		if err := step.show(ctx, guarded, cfg); err != nil {
			return fmt.Errorf("calling %s: %w", step.tool, err)
		}
	}

	fmt.Printf("\n%s  Edit it, and the change applies at once.\n   %s\n\n", paint(bold, "The rule"), paint(faint, d.ruleFile))
	for line := range strings.Lines(demoRule) {
		fmt.Println(strings.TrimRight("   "+strings.ReplaceAll(line, "\t", "    "), " \n"))
	}

	fmt.Printf("\n%s\n", paint(bold, "Connect your own client"))
	printRow("URL", endpoint)
	printRow("Password", d.password)
	fmt.Printf("\n   claude mcp add --transport http board %s \\\n     --header 'Authorization: Bearer %s'\n", endpoint, d.password)
	fmt.Printf("\n   For other clients: postern connect --url %s\n", endpoint)
	fmt.Printf("\n%s\n", paint(bold, "Watch it in the console"))
	printRow("Open", cfg.PublicURL+"/console")
	printRow("Sign in with", d.adminPassword)
	printRow("Approvals", "has the fourth call, with what the caller had read before it")
	fmt.Printf("\n%s\n   postern serve --upstream http://127.0.0.1:3000/mcp --domain mcp.example.com\n", paint(bold, "Then guard a server of your own"))
	fmt.Print("\nStill serving. Your calls will appear below. Ctrl-C stops the demo and removes its files.\n\n")
	return nil
}

func connectDemo(ctx context.Context, endpoint string, client *http.Client) (*mcp.ClientSession, error) {
	return mcp.NewClient(&mcp.Implementation{Name: "postern-demo", Version: version()}, nil).
		Connect(ctx, &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: client}, nil)
}

type demoStep struct {
	ink             ink
	title, story    string
	tool, arguments string
	direct          *mcp.ClientSession // if set, the board's own answer is shown too
}

func (step demoStep) show(ctx context.Context, guarded *mcp.ClientSession, cfg *config.Config) error {
	printRow("Call", step.tool+" "+step.arguments)
	if step.direct != nil {
		if err := step.call(ctx, step.direct, "Board has"); err != nil {
			return err
		}
	}
	if err := step.call(ctx, guarded, "Client gets"); err != nil {
		return err
	}
	// A call is audited before it is answered, so its line is there.
	var last string
	err := eachCall(ctx, cfg, 100, false, func(line string) { last = line })
	printRow("Audit log", paint(faint, last))
	return err
}

func (step demoStep) call(ctx context.Context, session *mcp.ClientSession, label string) error {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: step.tool, Arguments: json.RawMessage(step.arguments)})
	if err != nil {
		return err
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			answer, comment := describeTask(text.Text)
			printRow(label, answer)
			if comment != "" && session != step.direct {
				printRow("", "A stranger's comment: "+comment)
			}
			return nil
		}
	}
	return errors.New("the answer has no text")
}

// describeTask spells out an answer that is a task. Of any other it keeps the first line.
func describeTask(answer string) (text, comment string) {
	var task struct {
		ID                    int
		Title, Notes, Comment string
	}
	if json.Unmarshal([]byte(answer), &task) != nil {
		text, _, _ = strings.Cut(answer, "\n")
		return text, ""
	}
	return strings.TrimSuffix(fmt.Sprintf("#%d %s: %s", task.ID, task.Title, task.Notes), ": "), task.Comment
}

func printRow(label, text string) {
	fmt.Printf("   %s %s\n", paint(faint, fmt.Sprintf("%-12s", label)), text)
}

// eachCall passes on the calls among the last n audit lines, without the fields that would not fit a terminal.
func eachCall(ctx context.Context, cfg *config.Config, n int, follow bool, each func(line string)) error {
	return audit.Tail(ctx, cfg.AuditDir(), n, follow, func(line []byte) error {
		var record struct{ Event string }
		if json.Unmarshal(line, &record) == nil && record.Event == "call" {
			text, _, _ := strings.Cut(audit.Readable(line), " call_id=")
			text, _, _ = strings.Cut(text, " reason=")
			each(text)
		}
		return nil
	})
}

func followAudit(ctx context.Context, cfg *config.Config) {
	if err := eachCall(ctx, cfg, 0, true, func(line string) { fmt.Println("   " + line) }); err != nil {
		fmt.Fprintln(os.Stderr, "postern: following the audit log:", err)
	}
}
