package harness

import (
	"context"
	"strings"
)

// Output is what a command left behind.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a postern command in the server's folder, whatever its exit code.
func (s *Server) Run(args ...string) Output {
	s.t.Helper()
	Binary(s.t) // building does not count against the command's time
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	command := s.command(ctx, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil || ctx.Err() != nil || crash.MatchString(stderr.String()) {
		s.t.Fatalf("postern %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return Output{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// MustRun runs a command that has to succeed, and returns its trimmed output.
func (s *Server) MustRun(args ...string) string {
	s.t.Helper()
	out := s.Run(args...)
	if out.Code != 0 {
		s.t.Fatalf("postern %s exited with %d\n%s%s", strings.Join(args, " "), out.Code, out.Stdout, out.Stderr)
	}
	return strings.TrimSpace(out.Stdout)
}

// Token creates a named token, with flags such as "--scope", "mcp:read".
func (s *Server) Token(name string, flags ...string) string {
	s.t.Helper()
	return s.MustRun(append([]string{"token", "create", name}, flags...)...)
}
