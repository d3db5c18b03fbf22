package kanna

import (
	"context"
	"errors"
	"strings"
)

// The kinds of tool call that are put to the user.
const (
	toolQuestion = "ask_user_question"
	toolPlan     = "exit_plan_mode"
)

// checkAnswer refuses an answer that does not fit what was asked. Kanna takes
// anything, and reads what it does not understand as a rejection or an empty answer.
func (c *call) checkAnswer(ctx context.Context, about *chat, params object) error {
	answer, field := params.object("result"), "result"
	if decision := params.object("decision"); decision != nil {
		if decision.text("kind") == "deny" {
			return nil
		}
		answer, field = decision.object("payload"), `decision.kind must be "answer", and its payload`
	}
	pending, err := c.pending(ctx, about)
	for _, p := range pending {
		switch {
		case p.ToolUseID != params.text("toolUseId") || p.ToolRequestID != params.text("toolRequestId"):
		case strings.HasSuffix(p.toolKind, toolPlan) && answer["confirmed"] == nil:
			return errors.New("nothing was answered: for a plan, " + field + ` must be {"confirmed":true} or {"confirmed":false,"message":"what to change"}`)
		case strings.HasSuffix(p.toolKind, toolQuestion) && isEmpty(answer["answers"]):
			return errors.New("nothing was answered: for a question, " + field + ` must have "answers":{"QUESTION":["LABEL"]}`)
		}
	}
	return err
}
