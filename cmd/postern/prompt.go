package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/term"

	"github.com/postern-mcp/postern/internal/safetext"
)

var errNoAnswer = errors.New("stopped without an answer")

// terminal asks the person at standard input. If that is no terminal, each answer is the default.
type terminal struct{}

func (terminal) present() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// Line implements [setup.Asker].
func (t terminal) Line(question, byDefault string) (string, error) {
	if !t.present() {
		return byDefault, nil
	}
	if byDefault != "" {
		question += " [" + byDefault + "]"
	}
	fmt.Fprint(os.Stderr, safetext.Text(question)+": ")
	line, err := bufio.NewReader(os.Stdin).ReadString('\n') // a terminal gives one line for each read
	if err != nil {
		fmt.Fprintln(os.Stderr)
		return "", errNoAnswer
	}
	if line = strings.TrimSpace(line); line == "" {
		return byDefault, nil
	}
	return line, nil
}

// Secret implements [setup.Asker].
func (t terminal) Secret(question string) (string, error) {
	if !t.present() {
		return "", nil
	}
	stdin := int(os.Stdin.Fd())
	state, err := term.GetState(stdin)
	if err != nil {
		return "", err
	}
	// Ctrl-C would otherwise leave the terminal without echo.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Fprint(os.Stderr, safetext.Text(question)+": ")
	defer fmt.Fprintln(os.Stderr)
	typed := make(chan []byte, 1)
	go func() {
		line, _ := term.ReadPassword(stdin) // an error leaves it empty
		typed <- line
	}()
	select {
	case line := <-typed:
		return strings.TrimSpace(string(line)), nil
	case <-interrupted.Done():
		return "", errors.Join(errNoAnswer, term.Restore(stdin, state))
	}
}
