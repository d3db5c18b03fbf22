package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/safetext"
)

const (
	recentHolds = 50
	outcomeWait = 3 * time.Second // for an approved call to end
)

type approvalsCommand struct {
	List    approvalsListCommand    `cmd:"" help:"Show the calls that wait, with their rules and arguments."`
	Approve approvalsApproveCommand `cmd:"" help:"Release a call. The server decides on it again, and runs it once. Waits three seconds for the outcome."`
	Reject  approvalsRejectCommand  `cmd:"" help:"Refuse a call, or stop one that would release itself."`
}

type approvalsListCommand struct {
	JSON   bool `help:"Print an array of objects."`
	Recent bool `help:"Show what became of the last 50 holds that are no longer pending."`
	location
}

func (c *approvalsListCommand) Run(ctx context.Context) error {
	return withApprovals(ctx, c.location, func(service *approval.Service) (err error) {
		var holds []approval.HeldCall
		if c.Recent {
			holds, err = service.Recent(ctx, recentHolds)
		} else {
			holds, err = service.Pending(ctx)
		}
		switch {
		case err != nil:
			return err
		case c.JSON || c.Recent:
			return printRecords(holds, c.JSON, "ID\tSTATE\tCALLER\tUPSTREAM\tCALL\tDECIDED BY\tREASON", func(h approval.HeldCall) []string {
				return []string{h.ID, h.Label(), safetext.Text(h.Maker()), h.Upstream, safetext.Text(h.Name()), safetext.Text(cmp.Or(h.Decider(), "-")), safetext.Text(h.Reason)}
			})
		case len(holds) == 0:
			fmt.Println("No call is waiting for approval.")
			return nil
		}
		for _, hold := range holds {
			printHold(&hold)
		}
		fmt.Println("Decide with `postern approvals approve ID` or `postern approvals reject ID`.")
		return nil
	})
}

// printHold indents all that others wrote, so that none of it can pass for another hold.
func printHold(h *approval.HeldCall) {
	line := func(label, text string) {
		if text != "" {
			fmt.Printf("  %-10s %s\n", label, safetext.Text(text))
		}
	}
	fmt.Printf("%s  %s on %s (%s)\n", paint(bold, h.ID), safetext.Text(h.Name()), h.Upstream, h.Risk)
	if h.Action != h.Name() {
		line("action", h.Action)
	}
	line("caller", h.Caller)
	line("email", h.Email)
	line("author", cmp.Or(h.AuthorEmail, h.Author))
	line("client", h.ClientName)
	line("address", h.Address)
	line("asked", h.Created.Local().Format(time.DateTime)+", expires "+h.Expires.Local().Format(time.DateTime))
	if !h.ReleaseAt.IsZero() {
		line("runs", h.ReleaseAt.Local().Format(time.DateTime)+", unless it is rejected")
	}
	if h.Draft {
		line("draft", "nobody was notified")
	}
	for _, rule := range h.Rules {
		line("rule", rule.Rule+": "+rule.Message)
	}
	for _, vote := range h.Approvals {
		line("approved", "by "+vote.Name())
	}
	line("needs", h.Needs())
	for i := range h.Marks {
		printMark(&h.Marks[i])
	}
	var arguments bytes.Buffer
	if json.Indent(&arguments, safetext.Append(nil, h.Arguments), strings.Repeat(" ", 13), "  ") != nil {
		line("arguments", string(h.Arguments))
	} else {
		fmt.Printf("  %-10s %s\n", "arguments", &arguments)
	}
	fmt.Println()
}

type holdID struct {
	ID string `arg:"" help:"The hold's id, as \"approvals list\" shows it."`
	location
}

type approvalsApproveCommand struct{ holdID }

func (c *approvalsApproveCommand) Run(ctx context.Context) error {
	return c.decide(ctx, (*approval.Service).Approve, "Approved")
}

type approvalsRejectCommand struct{ holdID }

func (c *approvalsRejectCommand) Run(ctx context.Context) error {
	return c.decide(ctx, (*approval.Service).Reject, "Rejected")
}

func (c *holdID) decide(ctx context.Context, verdict func(*approval.Service, context.Context, string, approval.Approver) (approval.HeldCall, error), done string) error {
	return withApprovals(ctx, c.location, func(service *approval.Service) error {
		hold, err := verdict(service, ctx, c.ID, terminalUser())
		switch {
		case errors.Is(err, approval.ErrNotFound):
			return fmt.Errorf("no hold has the id %.40q; `postern approvals list` shows the ids", c.ID)
		case err != nil:
			return fmt.Errorf("hold %s: %s", strings.TrimSpace(c.ID), safetext.Text(err.Error()))
		}
		if later, err := service.Watch(ctx, hold.ID, outcomeWait); err == nil {
			hold = later
		}
		fmt.Println(safetext.Text(fmt.Sprintf("%s %s on %s, for %s. %s", done, hold.Name(), hold.Upstream, hold.Maker(), hold.Summary())))
		if !hold.State.Ended() {
			fmt.Println("`postern approvals list --recent` shows the outcome.")
		}
		return nil
	})
}

// terminalUser is an owner, since whoever can open the store can change anything in it.
func terminalUser() approval.Approver {
	return approval.Approver{ID: approval.TerminalPrefix + userName(), Owner: true}
}

// userName looks through sudo, since commands run as the server's user.
func userName() string {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return cmp.Or(os.Getenv("SUDO_USER"), name)
}

func withApprovals(ctx context.Context, where location, use func(*approval.Service) error) error {
	state, err := where.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	service, err := approval.Open(ctx, state)
	if err != nil {
		return err
	}
	return use(service)
}
