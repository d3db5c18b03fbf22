package setup

import (
	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/setup/service"
)

// findReach lists the paths that the service will need, and notes each child that cannot start on this machine.
func (p *Plan) findReach() {
	p.Reach = service.Reach{Read: p.projectRoots}
	if p.ACME.CAFile != "" {
		p.Reach.Read = append(p.Reach.Read, p.ACME.CAFile)
	}
	for _, name := range p.Config.Upstreams.Names() {
		if kangentic, ok := p.Config.Upstreams[name].App.(*apps.Kangentic); ok {
			p.Reach.Read = append(p.Reach.Read, kangentic.ProjectDir)
		}
		if child := apps.SandboxOf(p.Config, name); child != nil {
			report := child.Report()
			if report.Refused != "" {
				p.note("%s will not start: %s.", name, report.Refused)
			}
			p.Reach.Read, p.Reach.Write = append(p.Reach.Read, report.Read...), append(p.Reach.Write, report.Write...)
			for _, path := range report.Write {
				if p.System && path != child.Home {
					p.note("%s runs as the user %s, who needs the right to use %s.", name, service.User, path)
				}
			}
		}
	}
}
