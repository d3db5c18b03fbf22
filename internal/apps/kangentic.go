package apps

import (
	"path/filepath"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/kangentic"
)

func init() { register("kangentic", func() App { return new(Kangentic) }) }

// Kangentic is one project of a Kangentic app on this machine.
type Kangentic struct {
	ProjectDir string `yaml:"project_dir,path"`
}

// Values is empty: the token changes at each launch, and the adapter masks it itself.
func (*Kangentic) Values() []Value { return nil }

// Check implements [config.Section].
func (k *Kangentic) Check(at config.Position) {
	switch base := filepath.Base(k.ProjectDir); {
	case k.ProjectDir == "":
		at.Key("project_dir").Fail("this is missing; give the project's folder, in which Kangentic keeps .kangentic/mcp-config.json")
	case base == ".kangentic" || base == "mcp-config.json":
		at.Key("project_dir").Fail("give the project's own folder, the one that holds .kangentic")
	}
}

// New implements [App].
func (k *Kangentic) New(env Env) (upstream.Upstream, error) {
	return kangentic.New(kangentic.Options{Name: env.Name, ProjectDir: k.ProjectDir, MessageBytes: env.MessageBytes, Log: env.Log})
}
