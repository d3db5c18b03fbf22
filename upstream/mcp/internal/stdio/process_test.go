package stdio

import (
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/sandbox"
)

// TestMain lets the test binary play a child, and the helper that it detaches.
func TestMain(m *testing.M) {
	switch os.Getenv("ROLE") {
	case "helper":
		time.Sleep(time.Minute)
	case "child":
		helper := exec.Command(os.Args[0])
		helper.Env, helper.Stdout, helper.Stderr = []string{"ROLE=helper"}, os.Stdout, os.Stderr
		helper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if helper.Start() == nil {
			_, _ = os.Stdout.WriteString(strconv.Itoa(helper.Process.Pid))
		}
		os.Exit(3)
	default:
		os.Exit(m.Run())
	}
}

func TestOutputEndsWithTheChildThoughAHelperHoldsIt(t *testing.T) {
	for _, readAfterExit := range []bool{false, true} {
		process, err := Command{Sandbox: &sandbox.Sandbox{Args: os.Args[:1], Env: []string{"ROLE=child"}, Off: true}, Log: slog.Default(), Mask: strings.Clone, Chatter: NewChatter(slog.Default())}.Start()
		if err != nil {
			t.Fatal(err)
		}
		if readAfterExit {
			_ = process.Stop()
		}
		lastWords, err := io.ReadAll(process.Out)
		helper, _ := strconv.Atoi(string(lastWords))
		if err != nil || helper <= 0 {
			t.Fatalf("the child's last output was lost: %q, %v", lastWords, err)
		}
		if err := syscall.Kill(helper, syscall.SIGKILL); err != nil {
			t.Errorf("the output ended only with the helper: %v", err)
		}
		if err := process.Stop(); !strings.Contains(err.Error(), "exit status 3") {
			t.Errorf("the cause is: %v", err)
		}
	}
}
