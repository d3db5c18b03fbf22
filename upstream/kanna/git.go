package kanna

import (
	"errors"
	"fmt"
	"regexp"
)

// lacksIdentity matches git's refusals to commit for a user without a name or an address.
var lacksIdentity = regexp.MustCompile(`(?i)(author|committer) identity unknown|tell me who you are|empty ident name`)

// adviseOnGit adds the mend to the two failures that a new project on a new host meets.
func adviseOnGit(err error) error {
	if failed, ok := errors.AsType[failure](err); ok && lacksIdentity.Match(failed.Result) {
		failed.Next = "Git has no name for Kanna's user. Ask the user which name and address to use. " +
			"Then they, or the agent, must run on Kanna's host as that user: git config --global user.name NAME && git config --global user.email ADDRESS"
		return failed
	}
	if errors.Is(err, refusal("Project is not in a git repository")) {
		return fmt.Errorf("%w. To make it one, call kanna_command with type chat.initGit and the chatId in params", err)
	}
	return err
}
