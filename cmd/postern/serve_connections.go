package main

import (
	"net/http"

	"github.com/postern-mcp/postern/internal/server/connlimit"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
)

// limitConnections comes before s.http serves.
func (s *server) limitConnections() {
	limits, log := s.cfg.Connections, s.countedAudit()
	s.connections = connlimit.New(connlimit.Limits{Max: limits.Max, Strangers: limits.Strangers},
		func(address string) { log.Refused(address, "too-many-connections") })
	s.listener = s.connections.Guard(s.http, s.listener)
}

// vouching keeps the connections of those who sign in from being closed to make room.
type vouching struct{ proxy.SignIn }

func (v vouching) Admit(w http.ResponseWriter, r *http.Request) (policy.Caller, bool) {
	caller, ok := v.SignIn.Admit(w, r)
	if ok {
		connlimit.Vouch(r, caller.ID)
	}
	return caller, ok
}
