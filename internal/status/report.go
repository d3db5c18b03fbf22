// Package status asks a running server how it is, for `postern status`.
package status

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/sandbox"
)

// patience is how long the server gives its checks. They run side by side.
const patience = 10 * time.Second

// Report is the state of one server.
type Report struct {
	OK        bool       `json:"ok"`
	Running   bool       `json:"running"`
	Lines     []Line     `json:"lines"`
	Upstreams []Upstream `json:"upstreams"`
	// Findings are the guards that may do nothing, each with its file and line.
	Findings []string `json:"findings,omitempty"`
}

// Line is the state of one part.
type Line struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	Text string `json:"text"` // the cause, unless it is OK
}

// Upstream is the state of one app.
type Upstream struct {
	Line
	Type    string          `json:"type"`
	Sandbox *sandbox.Report `json:"sandbox,omitempty"` // for a stdio child
}

// Check finds the state of one part. An error is what is wrong with it.
type Check struct {
	Name string
	Run  func(context.Context) (text string, err error)
}

// UpstreamCheck finds the state of one app.
type UpstreamCheck struct {
	Check
	Type    string
	Sandbox *sandbox.Sandbox // nil unless it is a stdio child
}

// Gather runs a server's checks.
func Gather(ctx context.Context, parts []Check, upstreams []UpstreamCheck) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := Report{Running: true, Lines: make([]Line, len(parts)), Upstreams: make([]Upstream, len(upstreams))}
	var checks sync.WaitGroup
	for i, part := range parts {
		checks.Go(func() { r.Lines[i] = part.line(ctx) })
	}
	for i, upstream := range upstreams {
		checks.Go(func() {
			r.Upstreams[i] = Upstream{Line: upstream.line(ctx), Type: upstream.Type}
			if upstream.Sandbox != nil {
				r.Upstreams[i].Sandbox = new(upstream.Sandbox.Report())
			}
		})
	}
	checks.Wait()
	r.OK = !slices.ContainsFunc(r.Lines, func(l Line) bool { return !l.OK }) && !slices.ContainsFunc(r.Upstreams, func(u Upstream) bool { return !u.OK })
	return r
}

// line does not wait for a check that ignores its context.
func (c Check) line(ctx context.Context) Line {
	done := make(chan Line, 1)
	go func() {
		text, err := c.Run(ctx)
		if err != nil {
			text = err.Error()
		}
		done <- Line{c.Name, err == nil, text}
	}()
	select {
	case line := <-done:
		return line
	case <-time.After(patience + time.Second):
		return Line{Name: c.Name, Text: "it gave no answer in " + patience.String()}
	}
}
