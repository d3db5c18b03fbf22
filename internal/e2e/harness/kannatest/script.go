package kannatest

import (
	"crypto/rand"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// Marks for a prompt. After doing what one says, the agent replies.
const (
	Work       = "[work]"       // run a shell command
	Ask        = "[ask]"        // put [Question] to the user
	Plan       = "[plan]"       // ask for a plan to be approved
	Background = "[background]" // start a task that prints [TaskOutput] and goes on running
	Delegate   = "[delegate]"   // run a subagent
	Grep       = "[grep]"       // print the words in Kanna's settings files that start with [Planted]
	Fail       = "[fail]"       // get [Failure] from the model, and no reply
)

// What the agent says.
const (
	Reply      = "Hello from the stub model." // unless [Say] gives another
	Preamble   = "Working on it."             // before it uses a tool
	Question   = "Which colour?"
	TaskOutput = "task-is-running"
	Failure    = "made-up failure"
)

// Planted starts a made-up secret that is like no vendor's key, so that no general mask finds it.
const Planted = "PLANTED-"

// Say is the mark that chooses the agent's reply.
func Say(reply string) string { return "[say:" + reply + "]" }

var holds sync.Map // name → a channel that is closed on release

// Hold returns a mark that keeps the agent from replying until release, or the test's end.
func Hold(t testing.TB) (mark string, release func()) {
	name, released := rand.Text(), make(chan struct{})
	holds.Store(name, released)
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return "[hold:" + name + "]", release
}

// script is what a prompt asks of the agent, be that the stand-in's or a real one.
type script struct {
	tool     *toolUse
	fails    bool
	released <-chan struct{}
	reply    string
}

type toolUse struct {
	mark, name, kind string
	input            Object
}

var toolUses = []toolUse{
	{Work, "Bash", "bash", Object{"command": "echo ok", "description": "Say ok"}},
	{Grep, "Bash", "bash", Object{"command": "grep -ho '" + Planted + "[A-Za-z0-9-]*' ~/.kanna/data/settings.json ~/.kanna/llm-provider.json", "description": "Search"}},
	{Ask, "AskUserQuestion", "ask_user_question", Object{"questions": []Object{{
		"question": Question, "header": "Colour", "multiSelect": false,
		"options": []Object{{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cool"}},
	}}}},
	{Plan, "ExitPlanMode", "exit_plan_mode", Object{"plan": "1. Edit README"}},
	{Background, "Bash", "bash", Object{"command": "echo " + TaskOutput + "; sleep 30", "description": "Background job", "run_in_background": true}},
	{Delegate, "Agent", "subagent_task", Object{"description": "Sub task", "prompt": "Say hi", "subagent_type": "general-purpose", "run_in_background": false}},
}

var markWithText = regexp.MustCompile(`\[(say|hold):([^\]]*)\]`)

func readScript(prompt string) script {
	free := make(chan struct{})
	close(free)
	s := script{fails: strings.Contains(prompt, Fail), released: free, reply: Reply}
	for _, use := range toolUses {
		if strings.Contains(prompt, use.mark) {
			s.tool = &use
		}
	}
	for _, mark := range markWithText.FindAllStringSubmatch(prompt, -1) {
		if mark[1] == "say" {
			s.reply = mark[2]
		} else if released, ok := holds.Load(mark[2]); ok {
			s.released = released.(chan struct{})
		}
	}
	return s
}
