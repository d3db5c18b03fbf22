package proxy

import (
	"crypto/rand"
	"fmt"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	// The sealed session is a header, and front proxies often allow 8 kB for those.
	maxSessionCapabilities = 1024
	maxUpstreamSession     = 2048
	maxInfoRunes           = 100
)

// session is what a 2025 client needs remembered. It travels sealed in Mcp-Session-Id.
type session struct {
	key          string // empty without a session
	revision     string
	upstream     string
	capabilities []byte
	info         []byte
}

func newSession(initialize wire.Object) session {
	capabilities := initialize.Object("capabilities").Without("tasks")
	if len(capabilities.Bytes()) > maxSessionCapabilities {
		capabilities = capabilities.Without("experimental", "extensions")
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
		key:          rand.Text(),
		revision:     wire.LegacyRevision(initialize.String("protocolVersion")),
		capabilities: capabilities.Bytes(),
		info:         info.Bytes(),
	}
}

func (p *Proxy) sealSession(r *request, s session) string {
	contents := wire.Object{}.
		With("k", wire.Quote(s.key)).With("r", wire.Quote(s.revision)).With("u", wire.Quote(s.upstream)).
		With("c", s.capabilities).With("i", s.info)
	return p.seal.close(contents, "session", r.caller.ID, r.endpoint)
}

// openSession fails alike for a session that is forged, ended or someone else's.
func (p *Proxy) openSession(r *request, sealed string) (session, bool) {
	contents, ok := p.seal.open(sealed, "session", r.caller.ID, r.endpoint)
	s := session{
		key: contents.String("k"), revision: contents.String("r"), upstream: contents.String("u"),
		capabilities: contents.Get("c"), info: contents.Get("i"),
	}
	return s, ok && !p.ended.Contains(s.key)
}
