package console

import (
	"crypto/x509"
	"errors"
	"net/url"
	"time"

	"github.com/postern-mcp/postern/internal/audit/calls"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	capsShown   = 8
	recentCalls = 5
)

var overviewView = mustView("overview.html", "calls.html")

func (c *Console) addOverview() {
	c.addSection(section{Title: "Overview", Path: home, Icon: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z"})
	c.handle("GET "+home, (*visit).overview)
	c.handle("POST "+home+"/switch", (*visit).turnSwitch)
	c.handle("POST "+home+"/caps/reset", (*visit).resetCap)
}

type overview struct {
	Endpoint, Revision string
	Access             store.Access
	Open               bool
	AuditFails         bool
	Certificate        *x509.Certificate
	RenewalOverdue     bool
	Upstreams          []health
	Sites              config.Sites
	Pending            int

	Spans    []span
	Chart    chart
	Counting bool
	Recent   []record

	CapSearch string
	Caps      []ledger.Usage
	MoreCaps  bool
}

func (v *visit) overview() (err error) {
	o := overview{
		Endpoint: v.cfg.PublicURL + "/mcp", Revision: v.Policy.Current().Revision(), Open: v.Guard.Open(), AuditFails: v.AuditReady() != nil,
		Upstreams: v.upstreamHealth(), Sites: v.cfg.Sites, Spans: spans, CapSearch: v.query("cap"),
	}
	if public, err := url.Parse(v.cfg.PublicURL); err == nil {
		o.Certificate = v.Certificate(public.Hostname())
	}
	if c := o.Certificate; c != nil {
		// Renewal is due when a third of its life is left.
		o.RenewalOverdue = c.NotAfter.Sub(v.now) < min(c.NotAfter.Sub(c.NotBefore)/6, 14*24*time.Hour)
	}
	if o.Access, err = v.Guard.Access(v.ctx); err != nil {
		return err
	}
	if o.Pending, err = v.pendingHolds(); err != nil {
		return err
	}
	if o.Caps, err = v.Ledger.Fullest(v.ctx, o.CapSearch, capsShown+1); err != nil {
		return err
	}
	o.Caps, o.MoreCaps = firstOf(o.Caps, capsShown)

	// The off switch is on this page, so it has to show even when the log cannot be read.
	counted, whole, err := v.traffic.look(v.ctx, v.Records, v.now)
	if err == nil {
		var latest recordPage
		latest, err = v.latestCalls(calls.Filter{}, time.Time{}, recentCalls)
		o.Recent = latest.Records
	}
	o.AuditFails, o.Counting = o.AuditFails || err != nil, !whole && err == nil
	o.Chart = drawChart(chooseSpan(v.query("span"), counted, v.now), counted, v.now.In(v.cfg.Location))
	return v.show(overviewView, o)
}

// firstOf cuts a list short, and reports whether that left anything out.
func firstOf[T any](all []T, n int) ([]T, bool) {
	return all[:min(n, len(all))], len(all) > n
}

func (v *visit) turnSwitch() error {
	off := v.field("to") != "on"
	if err := v.Store.SetOff(v.ctx, off); err != nil {
		return err
	}
	v.Guard.Recheck()
	if off {
		return v.done(home, "Switched off. Tokens and grants are kept.")
	}
	return v.done(home, "Switched on. Clients carry on with the tokens that they had.")
}

func (v *visit) resetCap() error {
	c, err := v.Store.ResetCounter(v.ctx, v.field("id"))
	if errors.Is(err, store.ErrNotFound) {
		return v.failed(home, "That cap is already empty.")
	}
	if err != nil {
		return err
	}
	return v.done(home, "Reset %s for %s.", c.Rule, v.who(c.Subject))
}
