package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/internal/config"
)

const (
	drainFor = time.Minute
	lastWord = time.Second // for the end of an answer to leave
)

// Signals tell a server to reload or to stop.
type Signals struct {
	Reload, Stop chan os.Signal
}

// CatchSignals comes before a server opens, so that an early signal waits its turn.
func CatchSignals() Signals {
	caught := Signals{make(chan os.Signal, 1), make(chan os.Signal, 2)}
	signal.Notify(caught.Reload, syscall.SIGHUP)
	signal.Notify(caught.Stop, syscall.SIGINT, syscall.SIGTERM)
	return caught
}

// Run obeys signals until one stops the server, and then closes it.
func (s *Server) Run(caught Signals, load func() (*config.Config, error)) error {
	for {
		select {
		case <-caught.Reload:
			s.Reload(load)
		case <-caught.Stop:
			return s.Stop(caught.Stop)
		case err := <-s.failed:
			return errors.Join(fmt.Errorf("the listener failed: %w", err), s.Stop(caught.Stop))
		}
	}
}

// Stop refuses new calls and waits for those under way, unless hurry tells it not to.
// The listener stays open meanwhile, for /readyz, listening streams and answers to those calls' questions.
func (s *Server) Stop(hurry <-chan os.Signal) (err error) {
	s.proxy.Drain()
	s.approvals.Drain()
	close(s.stopping)
	s.draining.Store(true)
	s.http.SetKeepAlivesEnabled(false)
	s.log.Info("draining; signal again to stop at once", "requests", s.busy(), "at_most", drainFor.String())
	if left := awaitNone(s.busy, drainFor, hurry); left > 0 {
		err = fmt.Errorf("stopped with requests still under way: %d", left)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastWord)
	defer cancel()
	s.http.RegisterOnShutdown(s.proxy.EndStreams)
	s.sites.Close()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
		awaitNone(func() int64 { return s.open.Load() + s.approvals.Running() }, 5*time.Second, hurry) // they audit their end
	}
	err = errors.Join(err, s.close())
	s.log.Info("stopped")
	return err
}

// Failed gives the error with which the listener stopped.
func (s *Server) Failed() <-chan error { return s.failed }

// busy counts the requests and the released holds that are under way.
func (s *Server) busy() int64 { return s.underWay.Load() + s.approvals.Running() }

func awaitNone(count func() int64, patience time.Duration, hurry <-chan os.Signal) (left int64) {
	giveUp := time.After(patience)
	for count() > 0 {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-giveUp:
			return count()
		case <-hurry:
			return count()
		}
	}
	return 0
}
