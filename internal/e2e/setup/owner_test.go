package setup

import (
	"errors"
	"os"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestRootMakesNoStoreThatTheServiceCouldNotUse(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can write in another user's folder")
	}
	s := harness.New(t, harness.Options{Config: harness.NewApp(t).Config()})
	if err := errors.Join(os.Mkdir(s.DataDir, 0o700), os.Chown(s.DataDir, 65534, 65534)); err != nil {
		t.Fatal(err)
	}
	expect(t, s.Run("token", "create", "laptop"), 1, "belongs to another user")
	if left, _ := os.ReadDir(s.DataDir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	if err := os.Chown(s.DataDir, 0, 0); err != nil {
		t.Fatal(err)
	}
	s.Token("laptop")
}
