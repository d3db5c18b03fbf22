package config

import "path/filepath"

// Kangentic is one project of a Kangentic app on this machine.
type Kangentic struct {
	ProjectDir string `yaml:"project_dir,path"`
}

// Secrets is empty: the token changes at each launch, and the upstream masks it itself.
func (*Kangentic) Secrets() []string { return nil }

func (k *Kangentic) check(at place) {
	switch base := filepath.Base(k.ProjectDir); {
	case k.ProjectDir == "":
		at.key("project_dir").fail("this is missing; give the project's folder, in which Kangentic keeps .kangentic/mcp-config.json")
	case base == ".kangentic" || base == "mcp-config.json":
		at.key("project_dir").fail("give the project's own folder, the one that holds .kangentic")
	}
}
