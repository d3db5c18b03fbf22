package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

// Report says what a child may reach, and what this machine cannot keep it from.
type Report struct {
	Off      bool     `json:"off,omitempty"`
	Refused  string   `json:"refused,omitempty"` // why it cannot start
	Landlock int      `json:"landlock,omitempty"`
	Read     []string `json:"read,omitempty"` // besides the system's files
	Write    []string `json:"write,omitempty"`
	Hidden   []string `json:"hidden,omitempty"` // inside those
	Network  []string `json:"network,omitempty"`
	Gaps     []string `json:"gaps,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// The versions of Landlock that first stopped each thing.
const (
	abiMoves    = 2
	abiTruncate = 3
	abiDevices  = 5
	abiSignals  = 6
	abiSockets  = 9
)

// kernel is what this machine offers.
type kernel struct {
	abi int
	// broker is whether Postern can take a child's system calls, and connects whether it can also borrow its sockets.
	broker, connects bool
	// mounts is whether a child can have a mount namespace.
	mounts bool
}

// Report tells of the running child, or else of the one that would start now.
func (s *Sandbox) Report() Report {
	if running := s.started.Load(); running != nil {
		return running.Report
	}
	if s.Off {
		return Report{Off: true}
	}
	k, err := s.kernel()
	if err != nil {
		return Report{Refused: err.Error()}
	}
	granted, err := s.plan()
	if err != nil {
		return Report{Refused: err.Error()}
	}
	return s.report(granted, k)
}

func (s *Sandbox) report(granted *grants.Set, k kernel) Report {
	r := Report{Landlock: k.abi, Hidden: granted.LeftOut(), Notes: slices.Clone(granted.Notes)}
	for _, g := range granted.Grants {
		if g.Write && !g.System {
			r.Write = append(r.Write, g.Path)
			if errors.Is(unix.Access(g.Path, unix.W_OK), unix.EROFS) {
				r.Notes = append(r.Notes, g.Path+" is read-only for Postern itself; under systemd, add it to ReadWritePaths")
			}
		} else if !g.System {
			r.Read = append(r.Read, g.Path)
		}
	}
	for _, host := range s.Network.Hosts {
		r.Network = append(r.Network, host.String())
	}
	if s.Network.None {
		r.Network = []string{"none"}
	} else if r.Network == nil {
		r.Network = []string{"open"}
	}
	r.Gaps = []string{"seeing other processes' command lines", "seeing the size and times of any file"}
	if k.mounts {
		r.Gaps[1] += " outside data_dir"
	}
	if k.abi < abiSignals {
		r.Gaps = append(r.Gaps, "signalling Postern")
	}
	if !k.broker {
		r.Gaps = append(r.Gaps, "changing the mode and times of Postern's files")
		r.Notes = append(r.Notes, "Postern cannot take over a child's system calls here, so the child cannot create a file that is granted by name, or list or add to a folder that holds Postern's files")
	}
	if k.abi < abiSockets && !k.connects {
		r.Notes = append(r.Notes, "Postern cannot check a child's connections here, so the child gets no Unix sockets, which a browser needs")
	}
	return r
}

// Line is one fact of a report, for people to read.
type Line struct{ Label, Text string }

// Lines words the report.
func (r Report) Lines() []Line {
	switch {
	case r.Off:
		return []Line{{"sandbox", "off: it has all of Postern's rights, and can read and change Postern's files"}}
	case r.Refused != "":
		return []Line{{"sandbox", r.Refused}}
	}
	list := func(items ...string) string { return strings.Join(items, ", ") }
	lines := []Line{
		{"sandbox", fmt.Sprintf("on (Landlock %d)", r.Landlock)},
		{"reads", list(append([]string{"the system's programs"}, r.Read...)...)},
		{"writes", list(r.Write...)},
		{"except", list(r.Hidden...)},
		{"network", list(r.Network...)},
		{"not stopped", list(r.Gaps...)},
	}
	for _, note := range r.Notes {
		lines = append(lines, Line{"note", note})
	}
	return slices.DeleteFunc(lines, func(line Line) bool { return line.Text == "" })
}

// LogAttrs gives the grants as a logger's keys and values.
func (r Report) LogAttrs() []any {
	attrs := []any{"read", r.Read, "write", r.Write, "network", r.Network}
	if len(r.Notes) > 0 {
		attrs = append(attrs, "notes", r.Notes)
	}
	return attrs
}
