package pins

import "sync"

// Past this many, every client counts as part of a tool's audience.
const maxAudience = 1000

// audiences knows who was shown each tool that the app keeps from Postern itself. Such a
// tool has gone only when one of those clients misses it, not when anyone else does.
type audiences struct {
	mu     sync.Mutex
	byTool map[string]map[uint64]bool
}

// note adds a client to the audiences of its tools, and reports whether its whole list lacks one that it had.
func (a *audiences) note(client uint64, tools Listing, whole bool) (lost bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, audience := range a.byTool {
		switch full := len(audience) >= maxAudience; {
		case tools[name] != "" && !full:
			audience[client] = true
		case tools[name] == "" && whole && (full || audience[client]):
			delete(a.byTool, name)
			lost = true
		}
	}
	return lost
}

// update starts an audience for each of a client's tools that the survey lacks, and returns the names of all such tools.
func (a *audiences) update(client uint64, tools Listing, survey []Listing) map[string]bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byTool == nil {
		a.byTool = map[string]map[uint64]bool{}
	}
	for name := range tools {
		if a.byTool[name] == nil {
			a.byTool[name] = map[uint64]bool{client: true}
		}
	}
	for _, listing := range survey {
		for name := range listing {
			delete(a.byTool, name)
		}
	}
	private := make(map[string]bool, len(a.byTool))
	for name := range a.byTool {
		private[name] = true
	}
	if survey == nil { // nothing tells a change from a difference, so whatever is missed has gone
		clear(a.byTool)
		clear(private)
	}
	return private
}
