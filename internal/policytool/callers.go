package policytool

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/selector"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// Caller is someone whom the store knows, or who stands for a group.
type Caller struct {
	policy.Caller
	Blocked bool
	// varies names the parts that may differ from one of its requests to the next, or that the store does not keep.
	varies []string
}

// Name is how a person knows the caller.
func (c Caller) Name() string {
	if c.Email != "" {
		return c.Email
	}
	return c.ID
}

// Callers lists the password, the tokens, the agents, the sources and the people who have signed in.
func Callers(ctx context.Context, cfg *config.Config, state *store.Store) (callers []Caller, err error) {
	now := time.Now()
	access, err := state.Access(ctx)
	if err != nil {
		return nil, err
	}
	if access.Password.Hash != "" {
		callers = append(callers, Unseen(store.PasswordCaller))
	}
	tokens, err := state.Tokens(ctx)
	if err != nil {
		return nil, err
	}
	for _, token := range tokens {
		if token.Expires.IsZero() || token.Expires.After(now) {
			callers = append(callers, holderOf(token.Caller(), token.Name, token.Rights))
		}
	}
	clients, err := state.Clients(ctx, now)
	if err != nil {
		return nil, err
	}
	for _, client := range clients {
		if slices.Contains(client.GrantTypes, "client_credentials") {
			agent := holderOf("client:"+client.ID, client.ID, client.Rights)
			agent.Client = policy.Client{ID: client.ID, Name: client.Name}
			callers = append(callers, agent)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(cfg.Sources)) {
		callers = append(callers, Unseen("source:"+source))
	}
	people, err := state.People(ctx)
	slices.SortFunc(people, func(a, b store.Person) int { return strings.Compare(a.Email+a.ID, b.Email+b.ID) })
	for _, person := range people {
		caller := Unseen(person.ID)
		caller.Email, caller.Groups, caller.Blocked = person.Email, person.Groups, !person.Blocked.IsZero()
		callers = append(callers, caller)
	}
	return callers, err
}

func holderOf(id, subject string, rights store.Rights) Caller {
	caller := Unseen(id)
	caller.Subject, caller.Scopes, caller.Groups, caller.Attributes = subject, rights.Scopes, rights.Groups, rights.Attributes
	return caller
}

// Unseen is a caller of whom only the id or the address is known. It has both scopes, and no groups.
func Unseen(who string) Caller {
	c := Caller{Caller: policy.Caller{ID: who, Via: viaOf(who), Scopes: auth.AllScopes}}
	switch kind, rest, _ := strings.Cut(who, ":"); {
	case kind == "password":
		c.varies = []string{"client", "via"}
	case kind == "oidc":
		_, c.Subject, _ = strings.Cut(rest, "#")
		c.varies = []string{"attributes", "client", "via"}
	case kind == "group":
		c.Groups, c.Via, c.varies = []string{rest}, "", []string{"attributes", "client", "via"}
	case kind == "email", rest == "" && strings.Contains(who, "@"):
		c.Email = selector.Lower(strings.TrimPrefix(who, "email:"))
		c.ID, c.Via, c.varies = "email:"+c.Email, "oidc", []string{"attributes", "client", "via"}
	}
	return c
}

func viaOf(id string) string {
	kind, _, _ := strings.Cut(id, ":")
	return strings.Replace(kind, "client", "client_credentials", 1)
}

// WithGroups adds, for each group of the callers, someone who is in it and is nothing else.
func WithGroups(callers []Caller) []Caller {
	all := slices.Clip(callers)
	for _, group := range groupsOf(callers) {
		all = append(all, Unseen("group:"+group))
	}
	return all
}

func groupsOf(callers []Caller) []string {
	groups := map[string]bool{}
	for _, caller := range callers {
		for _, group := range caller.Groups {
			groups[group] = true
		}
	}
	return slices.Sorted(maps.Keys(groups))
}

// FindCallers returns those with an id or an address, or else one that is [Unseen].
func FindCallers(callers []Caller, who string) (found []Caller, seen bool) {
	unseen := Unseen(who)
	for _, caller := range WithGroups(callers) {
		if caller.ID == who || caller.Email != "" && caller.Email == unseen.Email {
			found = append(found, caller)
		}
	}
	if found == nil {
		return []Caller{unseen}, false
	}
	return found, true
}
