package proxy

import (
	"crypto/rand"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	// The sealed session is a header, and front proxies often allow 8 kB for those.
	maxSessionCapabilities = 1024
	maxUpstreamSession     = 2048
	maxInfoRunes           = 100
)

// session is what a 2025 client needs remembered. It travels sealed in Mcp-Session-Id.
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#session-management
type session struct {
	Key          string         `json:"k"`           // empty without a session
	Name         string         `json:"n,omitempty"` // in the path where it began
	Endpoint     string         `json:"e,omitempty"` // what that path then served
	Revision     string         `json:"r"`
	Upstream     string         `json:"u,omitempty"`
	Capabilities jsontext.Value `json:"c"`
	Info         jsontext.Value `json:"i"`
}

// sealedSession is a session as one caller has sent it.
type sealedSession struct{ caller, sealed string }

func newSession(initialize wire.Object) session {
	capabilities := initialize.Object("capabilities")
	if len(capabilities.Bytes()) > maxSessionCapabilities {
		widgets := wire.Object{}.With(wire.UIExtension, capabilities.Object("extensions").Get(wire.UIExtension))
		capabilities = capabilities.Without("experimental").WithObject("extensions", widgets)
	}
	if declared := capabilities; len(declared.Bytes()) > maxSessionCapabilities {
		capabilities = nil
		for _, name := range wire.QuestionCapabilities {
			if declared.Value(name) != nil {
				capabilities = capabilities.With(name, wire.EmptyObject)
			}
		}
	}
	var info wire.Object
	for _, name := range []string{"name", "version"} {
		info = info.With(name, wire.Quote(fmt.Sprintf("%.*s", maxInfoRunes, initialize.Object("clientInfo").String(name))))
	}
	return session{
		Key:          rand.Text(),
		Revision:     wire.LegacyRevision(initialize.String("protocolVersion")),
		Capabilities: capabilities.Bytes(),
		Info:         info.Bytes(),
	}
}

// sessionPurpose binds a session to its caller, not to one token.
func (r *request) sessionPurpose() string { return "session " + r.caller.ID }

// openSession fails alike for a session that is forged, ended, someone else's or another endpoint's.
func (x *exchange) openSession(sealed string) (s session, ok bool) {
	key := sealedSession{x.caller.ID, sealed}
	if s, ok = x.p.opened.Get(key); !ok {
		var fresh session
		if !x.p.box.Open(x.sessionPurpose(), sealed, &fresh) {
			return s, false
		}
		s = fresh
		x.p.opened.Add(key, s)
	}
	if x.p.ended.Contains(s.Key) {
		return s, false
	}
	serves := x.route != nil || x.name == ""
	return s, serves && s.Endpoint == x.endpoint || x.followsCall() && s.Name == x.name
}
