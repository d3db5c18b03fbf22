package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

const (
	// A gap is reported until its caller has had the list whole, or for this long.
	gapStays       = 15 * time.Minute
	gapLoggedEvery = time.Minute
)

// listGaps holds the latest failure of each upstream's part of each merged list. MCP has no way to tell the client.
type listGaps struct {
	mu     sync.Mutex
	latest map[gapKey]listGap
}

type gapKey struct{ upstream, kind string }

type listGap struct {
	at, logged    time.Time
	caller, cause string
}

// faultRules refuse a list that nobody meant to keep from its caller.
var faultRules = []string{rulePolicyError, ruleStoreError, ruleAuditError, ruleProtocol, ruleFilter}

// causeOfGap is empty for a part that came, that the app does not offer, or that a rule keeps from the caller.
func causeOfGap(response wire.Message, isOffered bool) string {
	failure := wire.ObjectOf(response.Error)
	switch rule := failure.Object("data").Object(refusalKey).String("rule"); {
	case response.Result != nil, wire.Code(response) == wire.CodeMethodNotFound:
		return ""
	case wire.Code(response) == wire.CodeRefused && !slices.Contains(faultRules, rule):
		return ""
	case !isOffered && wire.Code(response) != wire.CodeRefused:
		return "" // apps have many ways to say that they have only tools
	}
	return cmp.Or(clip(failure.String("message")), "It gave no answer.")
}

// noteGap takes one upstream's answer to a merged list, which has been masked.
func (m *merged) noteGap(k *catalog.Kind, of *route, response wire.Message) {
	known := of.listsFor(m.request).Hint(k)
	cause := causeOfGap(response, k == catalog.Tools || known != nil && len(known.Items) > 0)
	gaps, key, now := &m.p.gaps, gapKey{of.Name, k.Field}, time.Now()
	gaps.mu.Lock()
	defer gaps.mu.Unlock()
	gap := gaps.latest[key]
	switch {
	case cause != "":
		if gap.at, gap.caller, gap.cause = now, m.caller.ID, cause; now.Sub(gap.logged) >= gapLoggedEvery {
			gap.logged = now
			m.p.services.Log.Warn("a list is incomplete: an upstream is missing from it", "list", k.Field, "upstream", of.Name, "caller", gap.caller, "cause", cause)
		}
	case gap.caller == m.caller.ID:
		gap.at = time.Time{}
	default:
		return
	}
	if gaps.latest == nil {
		gaps.latest = map[gapKey]listGap{}
	}
	gaps.latest[key] = gap
}

// ListStatus is a line of `postern status`. Its error names the upstreams that a client's list lacks.
func (p *Proxy) ListStatus(context.Context) (string, error) {
	p.gaps.mu.Lock()
	defer p.gaps.mu.Unlock()
	var lines []string
	for key, gap := range p.gaps.latest {
		if time.Since(gap.at) < gapStays && p.table.Load().named(key.upstream) != nil {
			lines = append(lines, fmt.Sprintf("the %s of %s were missing for %s at %s (%s)", key.kind, key.upstream, gap.caller, gap.at.Format(time.TimeOnly), gap.cause))
		}
	}
	if slices.Sort(lines); len(lines) > 0 {
		return "", errors.New("incomplete: " + safetext.Text(strings.Join(lines, "; ")))
	}
	return "none is known to be incomplete", nil
}
