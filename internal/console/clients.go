package console

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/clientsetup"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	clientsPath  = home + "/clients"
	clientsShown = 100 // of each kind
)

var (
	clientsView = mustView("clients.html")
	setupView   = mustView("setup.html")
)

func (c *Console) addClients() {
	c.addSection(section{Title: "Clients", Path: clientsPath, Icon: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3"})
	c.handle("GET "+clientsPath, (*visit).clients)
	c.handle("GET "+clientsPath+"/setup", (*visit).setup)
	c.handle("POST "+clientsPath+"/revoke", (*visit).revoke)
}

type shownGrant struct {
	store.Grant
	ShutOut string // why it does not work now
}

type clientsPage struct {
	Search                                               string
	Grants, ShutOut                                      []shownGrant
	HasPeople                                            bool
	Tokens                                               []store.Token
	Clients                                              []store.ClientSummary
	Connections                                          []store.Connection
	MoreGrants, MoreTokens, MoreClients, MoreConnections bool
}

// ReturnHosts says where a client's sign-ins are sent back to. An app's own scheme stands for a host.
func (clientsPage) ReturnHosts(uris ...string) string {
	var hosts []string
	for _, uri := range uris {
		if u, err := url.Parse(uri); err == nil && strings.HasPrefix(u.Scheme, "http") {
			hosts = append(hosts, u.Host)
		} else if err == nil && u.Scheme != "" {
			hosts = append(hosts, u.Scheme+":")
		}
	}
	slices.Sort(hosts)
	return strings.Join(slices.Compact(hosts), ", ")
}

// Returns is [clientsPage.ReturnHosts] for a registration.
func (p clientsPage) Returns(c store.ClientSummary) string { return p.ReturnHosts(c.RedirectURIs...) }

func (v *visit) clients() error {
	p := clientsPage{Search: v.query("q"), HasPeople: len(v.issuers) > 0}
	limit := clientsShown + 1
	if p.Search != "" {
		limit = math.MaxInt32
	}
	grants, errGrants := v.Store.Grants(v.ctx, v.now, limit)
	tokens, errTokens := v.Store.Tokens(v.ctx)
	clients, errClients := v.Store.Clients(v.ctx, v.now)
	connections, errConnections := v.Store.Connections(v.ctx, time.UnixMilli(0))
	if err := errors.Join(errGrants, errTokens, errClients, errConnections); err != nil {
		return err
	}
	grants = slices.DeleteFunc(grants, func(g store.Grant) bool {
		return !mentions(p.Search, g.ID, g.ClientID, g.ClientName, g.Caller, g.Email, g.Address, g.RedirectURI)
	})
	tokens = slices.DeleteFunc(tokens, func(t store.Token) bool { return !mentions(p.Search, t.Caller()) })
	clients = slices.DeleteFunc(clients, func(c store.ClientSummary) bool { return !mentions(p.Search, c.ID, c.Name) })
	connections = slices.DeleteFunc(connections, func(c store.Connection) bool { return !mentions(p.Search, c.Caller, c.Email, c.Upstream) })
	// Anyone can register, so those who did and were never let in come last.
	slices.SortStableFunc(clients, func(a, b store.ClientSummary) int {
		return cmp.Or(b.Used.Compare(a.Used), cmp.Compare(a.Origin, b.Origin))
	})
	grants, p.MoreGrants = firstOf(grants, clientsShown)
	for _, g := range grants {
		until, shutOut, err := v.SignIns.Standing(v.ctx, &g, cmp.Or(g.Address, v.address))
		if err != nil {
			return err
		}
		if g.Expires = until; shutOut == "" {
			p.Grants = append(p.Grants, shownGrant{Grant: g})
		} else {
			p.ShutOut = append(p.ShutOut, shownGrant{g, shutOut})
		}
	}
	p.Tokens, p.MoreTokens = firstOf(tokens, clientsShown)
	p.Clients, p.MoreClients = firstOf(clients, clientsShown)
	p.Connections, p.MoreConnections = firstOf(connections, clientsShown)
	return v.show(clientsView, p)
}

func (v *visit) revoke() (err error) {
	what, form := "", v.r.PostForm
	switch {
	case form.Has("grant"):
		what, err = "the grant", v.Store.EndGrant(v.ctx, form.Get("grant"), "revoked", v.address)
	case form.Has("token"):
		what, err = "the token "+form.Get("token"), v.Store.RevokeToken(v.ctx, form.Get("token"), v.now)
	case form.Has("client"):
		what = "the client, and its grants"
		_, err = v.Store.RevokeClient(v.ctx, form.Get("client"))
	case form.Has("connection"):
		upstream, caller, _ := strings.Cut(form.Get("connection"), " ")
		what, err = "the connection", v.EndConnection(v.ctx, caller, upstream, "revoked")
	default:
		return refuse(http.StatusBadRequest, "The form names no grant, token, client or connection.")
	}
	back := link(clientsPath, "q", v.field("q"))
	if errors.Is(err, store.ErrNotFound) {
		return v.failed(back, "That has been revoked already, or has lapsed.")
	}
	if err != nil {
		return err
	}
	v.Guard.Recheck()
	return v.done(back, "Revoked %s.", what)
}

// endpoints is the paths at which clients can connect.
func (s *settings) endpoints() []string {
	paths := []string{"/mcp"}
	for _, name := range s.cfg.Upstreams.Names() {
		paths = append(paths, "/mcp/"+name)
	}
	return paths
}

func (v *visit) setup() error {
	paths, path := v.endpoints(), cmp.Or(v.query("endpoint"), "/mcp")
	if !slices.Contains(paths, path) {
		return refuse(http.StatusNotFound, "There is no such endpoint.")
	}
	endpoint, err := url.Parse(v.cfg.PublicURL + path)
	if err != nil {
		return err
	}
	return v.show(setupView, struct {
		Paths     []string
		Path, URL string
		Setups    []clientsetup.Setup
	}{paths, path, endpoint.String(), clientsetup.Setups(endpoint)})
}
