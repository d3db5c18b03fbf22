package policytool

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	monitorEvery = 2 * time.Second
	// A new caller changes no version that could be watched.
	recheckEvery = time.Minute
	saveEvery    = 10 * time.Second
	maxTraced    = 200 // different calls between two saves, whose entries of the settings are looked for
	maxRuleKey   = 200
)

// Monitor follows a running server's policy: which guards may do nothing, and when each last fired.
type Monitor struct {
	engine *policy.Engine
	store  *store.Store
	log    *slog.Logger
	cfg    atomic.Pointer[config.Config]

	checking sync.Mutex
	findings atomic.Pointer[[]Finding]

	saving sync.Mutex
	mu     sync.Mutex
	fired  map[string]time.Time
	calls  map[tracedCall]*firedCall
}

type tracedCall struct{ upstream, action, caller, rule string }

type firedCall struct {
	set    *policy.Set
	record audit.CallRecord
	at     time.Time
}

// NewMonitor returns a monitor, which keeps up to date once [Monitor.Run] is called.
func NewMonitor(cfg *config.Config, engine *policy.Engine, state *store.Store, log *slog.Logger) *Monitor {
	m := &Monitor{engine: engine, store: state, log: log, fired: map[string]time.Time{}, calls: map[tracedCall]*firedCall{}}
	m.Configure(cfg)
	m.findings.Store(new([]Finding))
	return m
}

// Configure gives the monitor a configuration that has come into force.
func (m *Monitor) Configure(cfg *config.Config) { m.cfg.Store(cfg) }

// Run checks whenever the policy or the tools have changed, and saves the times, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	ticker := time.NewTicker(monitorEvery)
	defer ticker.Stop()
	var version string
	checked, saved := time.Now(), time.Now()
	for {
		if now := m.version(ctx); now != version || time.Since(checked) >= recheckEvery {
			if _, err := m.Check(ctx); err == nil { // a store that fails is reported by the calls that need it
				version, checked = now, time.Now()
			}
		}
		if time.Since(saved) >= saveEvery {
			_ = m.save(ctx) // the times stay for the next try
			saved = time.Now()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = m.save(last) // the audit log has them all the same
			return
		}
	}
}

func (m *Monitor) version(ctx context.Context) string {
	set, tools := m.engine.Current(), ""
	if set.MentionsNames() {
		tools, _ = m.store.PinsVersion(ctx) // then Check fails too
	}
	return fmt.Sprintf("%s %s %p %s", set.Revision(), set.OnTrial().Revision(), m.cfg.Load(), tools)
}

// Check returns the findings as they are now, and logs those that are new.
func (m *Monitor) Check(ctx context.Context) ([]Finding, error) {
	m.checking.Lock()
	defer m.checking.Unlock()
	findings, err := Findings(ctx, m.cfg.Load(), m.store, m.engine.Current())
	if err != nil {
		return nil, err
	}
	before := *m.findings.Swap(&findings)
	for _, f := range findings {
		switch {
		case slices.Contains(before, f):
		case f.Mistake:
			m.log.Error("a guard has a mistake, and does not apply", "finding", f.Text)
		default:
			m.log.Warn("a guard may do nothing", "finding", f.Text)
		}
	}
	return findings, nil
}

// Found is what the last check found.
func (m *Monitor) Found() []Finding { return *m.findings.Load() }

// CountMistakes counts the findings that are mistakes.
func CountMistakes(findings []Finding) (n int) {
	for _, f := range findings {
		if f.Mistake {
			n++
		}
	}
	return n
}

// NoteRules records that rules have just fired.
func (m *Monitor) NoteRules(names ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		m.note(policy.KeyOfRule(name), time.Now())
	}
}

func (m *Monitor) note(key string, at time.Time) {
	if last, known := m.fired[key]; at.After(last) && len(key) <= maxRuleKey && (known || len(m.fired) < store.MaxFirings) {
		m.fired[key] = at
	}
}

// MasksKey is the key under which the last masking of a value is noted.
const MasksKey = "masks"

// NoteCall records the rules of a call that has ended. What stands behind them is worked out later, off its path.
func (m *Monitor) NoteCall(record *audit.CallRecord) {
	if len(record.Rules)+len(record.Masked) == 0 {
		return
	}
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(record.Masked) > 0 {
		m.note(MasksKey, now)
	}
	for _, name := range record.Rules {
		m.note(policy.KeyOfRule(name), now)
	}
	key := tracedCall{record.Upstream, record.Tool + " " + record.Action, record.Caller, strings.Join(record.Rules, " ")}
	if call := m.calls[key]; call != nil {
		call.at = now
	} else if len(record.Rules) > 0 && len(m.calls) < maxTraced {
		m.calls[key] = &firedCall{m.engine.Current(), *record, now}
		m.calls[key].record.Arguments = nil
	}
}

// Firings says when each rule last fired on any replica, by its key.
func (m *Monitor) Firings(ctx context.Context) (map[string]time.Time, error) {
	_ = m.save(ctx) // a store that takes no writes can still tell of earlier ones
	return m.store.Firings(ctx)
}

func (m *Monitor) save(ctx context.Context) error {
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	fired, calls := m.fired, m.calls
	m.fired, m.calls = map[string]time.Time{}, map[tracedCall]*firedCall{}
	m.mu.Unlock()
	for _, call := range calls {
		r := &call.record
		in := policy.RequestInput{
			Method: r.Method, Action: policy.Action{Name: r.Action, Risk: r.Risk}, Tool: policy.Tool{Name: r.Tool, Status: cmp.Or(r.ToolStatus, pins.Accepted), HTTP: r.HTTP},
			Upstream: policy.Upstream{Name: r.Upstream, Profile: m.cfg.Load().Upstreams[r.Upstream].Profile},
			Caller:   policy.Caller{ID: r.Caller, Via: r.Via, Email: r.Email, Groups: r.Groups, Scopes: r.Scopes, Marks: r.Marks, Client: policy.Client{ID: r.ClientID, Name: r.ClientName}},
		}
		for _, key := range call.set.At(call.at).Behind(ctx, &in, r.Rules) {
			if call.at.After(fired[key]) {
				fired[key] = call.at
			}
		}
	}
	if len(fired) == 0 {
		return nil
	}
	err := m.store.NoteFirings(ctx, fired)
	if err != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		for key, at := range fired {
			m.note(key, at)
		}
	}
	return err
}
