package harness

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/sandbox"
)

// Password signs in to a server whose configuration has no auth of its own.
const Password = "correct-horse-battery-staple"

// Options describes a server.
type Options struct {
	// Config is postern.yaml. Tabs that start a line are dropped, so it can be
	// indented with the Go around it, and ${ADDR} is the server's address.
	// Unless it has them, it gains listen, auth with [Password], and
	// policy.paths when Files has something under policy/.
	Config string
	// Files are written beside it, by relative name.
	Files map[string]string
	// Env holds NAME=value, for the server and the commands beside it.
	Env []string
	// Args follow `postern serve`. With no Config, no file is written.
	Args []string
	// Addr is the address to listen on. The default is a free one.
	Addr string
	// Unprivileged runs Postern as nobody, if the test runs as root.
	Unprivileged bool
}

// Server is a postern process and its folder. The test's end stops it, and a
// data race or panic in its log fails the test.
type Server struct {
	Addr    string // 127.0.0.1:PORT
	URL     string // http://Addr
	Dir     string // the working directory, with postern.yaml
	DataDir string
	HTTP    *http.Client // follows no redirects; used by Connect and Do

	t       testing.TB
	options Options
	logFile string
	process *exec.Cmd
	exited  chan struct{}
}

// Start writes a server's files, starts it and waits until it serves.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s := New(t, options)
	s.Start()
	return s
}

// New writes a server's files without starting it.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	s := &Server{t: t, options: options, Addr: options.Addr, Dir: t.TempDir(), logFile: filepath.Join(t.TempDir(), "log")}
	if s.Addr == "" {
		s.Addr = FreeAddr(t)
	}
	s.URL, s.DataDir = "http://"+s.Addr, filepath.Join(s.Dir, "postern-data")
	s.HTTP = &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 256},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	for name, content := range options.Files {
		s.WriteFile(name, content)
	}
	if options.Config != "" {
		s.WriteConfig(options.Config)
	}
	t.Cleanup(s.cleanUp)
	return s
}

// For lends a running server to a subtest, which must not stop or start it.
func (s *Server) For(t testing.TB) *Server {
	lent := *s
	lent.t = t
	return &lent
}

// WriteFile replaces a file in the server's folder, in one step.
func (s *Server) WriteFile(name, content string) {
	s.t.Helper()
	path, temporary := filepath.Join(s.Dir, name), s.logFile+".next"
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(temporary, []byte(content), 0o600), os.Rename(temporary, path))
	if err != nil {
		s.t.Fatal(err)
	}
}

var leadingTabs = regexp.MustCompile(`(?m)^\t+`)

// WriteConfig replaces postern.yaml, as [Options.Config] describes.
func (s *Server) WriteConfig(config string) {
	s.t.Helper()
	config = "\n" + strings.ReplaceAll(leadingTabs.ReplaceAllString(config, ""), "${ADDR}", s.Addr) + "\n"
	if strings.Contains(config, "command:") {
		if refused := (&sandbox.Sandbox{Args: []string{"true"}, Dir: s.Dir, Home: s.DataDir + "/homes/any"}).Report().Refused; refused != "" {
			Missing(s.t, "a child cannot start here: "+refused)
		}
	}
	if !strings.Contains(config, "\nlisten:") {
		config += "listen: " + s.Addr + "\n"
	}
	if !strings.Contains(config, "\nauth:") {
		config += "auth: {password: " + Password + "}\n"
	}
	if _, err := os.Stat(filepath.Join(s.Dir, "policy")); err == nil && !strings.Contains(config, "paths:") {
		if !strings.Contains(config, "\npolicy:") {
			config += "policy:\n"
		}
		config = strings.NewReplacer("\npolicy:\n", "\npolicy:\n  paths: [policy]\n", "\npolicy: {", "\npolicy: {paths: [policy], ").Replace(config)
	}
	s.WriteFile("postern.yaml", config[1:])
}

// tuning matches the variables that would make a server differ from a user's.
var tuning = regexp.MustCompile(`^(POSTERN_|GOGC=|GOMEMLIMIT=)`)

func (s *Server) command(ctx context.Context, args ...string) *exec.Cmd {
	s.t.Helper()
	command := exec.CommandContext(ctx, Binary(s.t), args...)
	command.Dir = s.Dir
	inherited := slices.DeleteFunc(os.Environ(), tuning.MatchString)
	// The race detector otherwise sleeps for a second at every exit.
	// No command may find this machine's own server in /etc/postern.
	own := []string{"GORACE=atexit_sleep_ms=0", "PWD=" + s.Dir, "CONFIGURATION_DIRECTORY=" + s.Dir}
	command.Env = slices.Concat(inherited, own, s.options.Env)
	if s.options.Unprivileged && os.Geteuid() == 0 {
		s.runAsNobody(command)
	}
	return command
}

// Start starts a server that is not running, and waits until it serves.
func (s *Server) Start() {
	s.t.Helper()
	log, err := os.OpenFile(s.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	before := len(s.Log())
	process, exited := s.command(context.Background(), append([]string{"serve"}, s.options.Args...)...), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait() // Wait reports the exit code
		close(exited)
	}()
	s.waitLogAfter(before, "msg=serving")
}

// Running reports whether the process has started and not yet exited.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

// Pid is the id of the process.
func (s *Server) Pid() int {
	return s.process.Process.Pid
}

// Signal sends the server a signal.
func (s *Server) Signal(signal os.Signal) {
	s.t.Helper()
	if err := s.process.Process.Signal(signal); err != nil {
		s.t.Fatalf("signalling postern: %v", err)
	}
}

// Wait waits for the server to exit, and returns its exit code.
func (s *Server) Wait() int {
	s.t.Helper()
	select {
	case <-s.exited:
	case <-time.After(Patience):
		s.t.Error("postern did not exit; its goroutines are in the log")
		s.Signal(syscall.SIGQUIT)
		<-s.exited
	}
	s.HTTP.CloseIdleConnections()
	return s.process.ProcessState.ExitCode()
}

// Stop ends the server as a service manager would, and expects a clean exit.
func (s *Server) Stop() {
	s.t.Helper()
	s.HTTP.CloseIdleConnections() // net/http waits five seconds for one that was never used
	s.Signal(syscall.SIGTERM)
	if code := s.Wait(); code != 0 {
		s.t.Errorf("postern exited with %d", code)
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	s.t.Helper()
	s.Signal(syscall.SIGKILL)
	s.Wait()
}

// Restart stops the server and starts it again, on the same address and data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// Reload sends SIGHUP, and reports whether the server took the new configuration.
func (s *Server) Reload() bool {
	s.t.Helper()
	const applied, kept = "configuration reloaded", "keeping the running configuration"
	before := len(s.Log())
	s.Signal(syscall.SIGHUP)
	return s.waitLogAfter(before, applied, kept) == applied
}

// Log is all that the server has written to standard output and error, across restarts.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logFile) // there is none before the first start
	return string(log)
}

// WaitLog waits until the log has the text.
func (s *Server) WaitLog(text string) {
	s.t.Helper()
	s.waitLogAfter(0, text)
}

func (s *Server) waitLogAfter(offset int, texts ...string) (found string) {
	s.t.Helper()
	Eventually(s.t, "the log to say: "+strings.Join(texts, ", or "), func() bool {
		s.t.Helper()
		running, log := s.Running(), s.Log()[offset:]
		for _, found = range texts {
			if strings.Contains(log, found) {
				return true
			}
		}
		if !running {
			s.t.Fatalf("postern exited before its log said %q", texts)
		}
		return false
	})
	return found
}

var crash = regexp.MustCompile(`WARNING: DATA RACE|(?m:^panic: |^fatal error: )|panic serving`)

func (s *Server) cleanUp() {
	if s.Running() {
		s.Stop()
	}
	log := s.Log()
	if found := crash.FindString(log); found != "" {
		s.t.Errorf("postern's log has %q", found)
	}
	if s.t.Failed() && log != "" {
		s.t.Logf("postern's log:\n%s", log)
	}
}
