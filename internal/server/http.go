package server

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/internal/server/connlimit"
)

// A route that takes large bodies or streams, as /mcp does, moves its own deadlines.
const (
	readPatience   = 10 * time.Second
	writePatience  = 2 * time.Minute
	idleConnection = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Listen opens a TCP port. Its errors name the mend.
func Listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is in use; stop the program that has it, which may be another Postern, or listen on another port", address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("this user may not listen on %s; use the systemd unit, or run: sudo setcap cap_net_bind_service=+ep \"$(command -v postern)\"", address)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this machine; leave the address out to listen on all of them", address)
	}
	return listener, err
}

type serveEvent struct {
	Version   string   `json:"version"`
	Policy    string   `json:"policy"`
	Upstreams []string `json:"upstreams"`
}

func (s *Server) openHTTP(context.Context) (err error) {
	if s.tls, err = s.openTLS(); err != nil {
		return err
	}
	if err := s.applySites(s.cfg); err != nil {
		return err
	}
	if s.tls != nil {
		s.preferSiteCertificates(s.tls)
	}
	event := serveEvent{s.version, s.policy.Current().Revision(), s.cfg.Upstreams.Names()}
	if err := s.audit.Append("serve", event); err != nil {
		return err
	}
	s.setRoutes()
	s.http = &http.Server{
		Handler:                      s,
		TLSConfig:                    s.tls,
		ReadTimeout:                  readPatience,
		WriteTimeout:                 writePatience,
		IdleTimeout:                  idleConnection,
		MaxHeaderBytes:               maxHeaderBytes,
		HTTP2:                        &http.HTTP2Config{WriteByteTimeout: writePatience, SendPingTimeout: idleConnection},
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(connectionLog{s.log}, "", 0),
	}
	s.connections = connlimit.New(connlimit.Limits(s.cfg.Connections), func(address string) { s.countedAudit().Refused(address, "too-many-connections") })
	s.listener = s.connections.Guard(s.http, s.listener)
	if err := s.serveMetrics(); err != nil {
		return err
	}
	go func() {
		if s.tls != nil {
			s.failed <- s.http.ServeTLS(s.listener, "", "")
		} else {
			s.failed <- s.http.Serve(s.listener)
		}
	}()
	for _, notice := range s.cfg.Notices {
		s.log.Warn(notice)
	}
	if !s.signIn.Open() {
		s.log.Warn("every client gets 404; set auth.password, run `postern token create`, or undo `postern off`")
	}
	s.log.Info("serving", "url", s.cfg.PublicURL+"/mcp", "listen", s.cfg.Listen, "upstreams", strings.Join(event.Upstreams, ","),
		"policy", event.Policy, "data_dir", s.cfg.DataDir, "version", event.Version)
	return nil
}

// connectionLog takes net/http's complaints. Any stranger can cause a failed
// handshake, so only what is the server's own trouble is logged by default.
type connectionLog struct{ log *slog.Logger }

func (c connectionLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelDebug
	_, complaint, _ := strings.Cut(text, ": ")
	if strings.HasPrefix(complaint, "panic serving") || strings.HasPrefix(complaint, "Accept error") {
		level = slog.LevelError
	}
	c.log.Log(context.Background(), level, text)
	return len(line), nil
}
