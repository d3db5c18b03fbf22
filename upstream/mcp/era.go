package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	handshakeTimeout = 30 * time.Second
	// Some legacy apps never answer a method that they do not know.
	probeTimeout = 3 * time.Second
	// A client's own handshake looks again at an era that is older than this.
	eraFreshness = 10 * time.Second
)

var posternInfo = []byte(`{"name":"postern","version":"1"}`)

// era is what the app speaks, and over which transport.
type era struct {
	transport      transport
	modern, legacy bool
	found          time.Time
	// settled rules out routine probes: the era is configured, or the probe took this app for a legacy one.
	settled bool
}

func (e *era) same(other *era) bool {
	return e.transport == other.transport && e.modern == other.modern && e.legacy == other.legacy
}

type detector struct {
	known  atomic.Pointer[era]
	probes singleflight.Group
}

// inEra runs an attempt in the app's era. Only if the app rejected it, and then
// proves to have changed its era, does it run again.
func (a *app) inEra(ctx context.Context, from *upstream.Client, message wire.Message, to upstream.Receiver, attempt func(*era) error) error {
	e := a.detector.known.Load()
	handshake := message.Method == wire.Initialize || message.Method == wire.Discover
	if e == nil || handshake && !e.settled && time.Since(e.found) > eraFreshness {
		var err error
		if e, err = a.detect(ctx, from, nil); err != nil {
			return err
		}
	}
	err := attempt(e)
	if err == nil {
		return nil
	}
	rejected, wasRejected := errors.AsType[*rejection](err)
	if wasRejected {
		if now, detectErr := a.detect(ctx, from, rejected); detectErr == nil && !now.same(e) {
			err = attempt(now)
			rejected, wasRejected = errors.AsType[*rejection](err)
		}
	}
	switch {
	case errors.Is(err, upstream.ErrNotSent):
		if _, isUp := errors.AsType[statusFailure](err); !isUp && !upstream.NeedsSignIn(err) && ctx.Err() == nil && a.protocol == "" {
			a.detector.known.Store(nil) // it is down, and may come back as anything
		}
	case wasRejected && wire.IsRequest(message) && rejected.response.Error != nil:
		rejected.response.ID = message.ID
		return to.Receive(rejected.response)
	case wasRejected && wire.IsRequest(message) && !isCore(message.Method):
		return to.Receive(methodNotFound(message))
	case wasRejected && rejected.status != http.StatusBadRequest: // a handler that fails halfway may answer 400 too
		return notSent(err)
	}
	return err
}

// isCore reports whether an app that rejects the method must be misconfigured, and does not merely lack it.
func isCore(method string) bool {
	return method == wire.Initialize || wire.Cacheable(method) || wire.TargetKey(method) != ""
}

func methodNotFound(request wire.Message) wire.Message {
	return wire.Errorf(wire.CodeMethodNotFound, "Method not found: %s", request.Method).Response(request.ID)
}

// detect probes once for all who wait, and remembers the era. The cause is nil for a routine look.
func (a *app) detect(ctx context.Context, from *upstream.Client, cause *rejection) (*era, error) {
	asker := &upstream.Client{Call: from.Call}
	// A probe fails with its asker's credential, so only those who share that wait for it.
	done := a.detector.probes.DoChan(fmt.Sprint(cause != nil, cause.ofHandshake(), from.Account), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handshakeTimeout)
		defer cancel()
		e, err := a.probe(ctx, asker, cause)
		if upstream.NeedsSignIn(err) {
			return nil, err
		}
		if before := a.detector.known.Swap(e); e != nil && (before == nil || !before.same(e)) {
			a.log.Debug("upstream reached", "speaks_2026", e.modern, "speaks_2025", e.legacy)
		}
		return e, err
	})
	select {
	case result := <-done:
		if result.Err != nil {
			return nil, notSent(result.Err)
		}
		return result.Val.(*era), nil
	case <-ctx.Done():
		return nil, notSent(context.Cause(ctx))
	}
}

// probe asks the app what it speaks:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#backward-compatibility
func (a *app) probe(ctx context.Context, from *upstream.Client, cause *rejection) (*era, error) {
	e := &era{transport: a.transport, legacy: true, found: time.Now(), settled: a.protocol != ""}
	switch transport := a.transport.(type) {
	case *sseTransport:
		return e, nil
	case *stdioTransport:
		process, err := transport.connected(ctx)
		if err != nil {
			return nil, err
		}
		e.modern, e.legacy = process.modern, !process.modern
		return e, nil
	}
	trySSE := cause.ofHandshake()
	switch {
	case wire.IsModern(a.protocol):
		e.modern, e.legacy = true, false
		return e, nil
	case a.protocol == "":
		revisions, err := a.discover(ctx, from, cause.ofHandshake())
		if _, isUp := errors.AsType[statusFailure](err); !isUp && errors.Is(err, upstream.ErrNotSent) {
			return nil, err
		}
		if slices.Contains(revisions, wire.Modern) {
			e.modern, e.legacy, e.settled = true, slices.Min(revisions) < wire.Modern, cause.ofHandshake()
			return e, nil
		}
		rejected, wasRejected := errors.AsType[*rejection](err)
		if known := a.detector.known.Load(); err != nil && !wasRejected && cause == nil && known != nil {
			// An app that is slow or busy has not changed, and its tasks and open questions depend on the era.
			e.transport, e.modern, e.legacy = known.transport, known.modern, known.legacy
		}
		// An endpoint of the old transport takes no POST without a session.
		trySSE = wasRejected && rejected.response.Error == nil
	}
	if trySSE && a.sse.offered(ctx, from) {
		e.transport = a.sse
	}
	return e, nil
}

// discover returns the revisions that an HTTP app names, if it may be asked for them.
//
// An unknown method brings some legacy apps down for all of their clients, as it
// does a stateless server of the Python SDK 1.9. So a modern ping goes first:
// every legacy app knows that method, and the modern era has dropped it.
func (a *app) discover(ctx context.Context, from *upstream.Client, refusedHandshake bool) ([]string, error) {
	dest := target{transport: a.transport, revision: wire.Modern, from: from}
	if !refusedHandshake {
		quick, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		response, _, err := a.ask(quick, dest, wire.Ping, discoverParams())
		if rejected, ok := errors.AsType[*rejection](err); ok {
			response = rejected.response
		}
		if wire.Code(response) != wire.CodeMethodNotFound && wire.ObjectOf(response.Result).Get("resultType") == nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout/2)
	defer cancel()
	response, _, err := a.ask(ctx, dest, wire.Discover, discoverParams())
	return supportedRevisions(response), err
}

func discoverParams() wire.Object {
	return wire.Object{}.WithObject("_meta", modernMeta(nil, wire.EmptyObject, posternInfo))
}

func modernMeta(meta wire.Object, capabilities, info []byte) wire.Object {
	return meta.With(wire.MetaRevision, wire.Quote(wire.Modern)).With(wire.MetaCapabilities, capabilities).With(wire.MetaClientInfo, info)
}

func supportedRevisions(discovery wire.Message) []string {
	return wire.Texts(wire.ObjectOf(discovery.Result).Get("supportedVersions"))
}
