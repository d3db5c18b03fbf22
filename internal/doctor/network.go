package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const maxAddresses = 16

func (e *exam) checkDNS(ctx context.Context) {
	host := e.endpoint.Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		e.addresses = []netip.Addr{addr.Unmap()}
		e.note("%s is an address", host)
		return
	}
	found, err := e.Resolve(ctx, "ip", host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound || err == nil && len(found) == 0 {
		e.fail(nameUnknown, "%s has no address.", host)
		return
	}
	if err != nil {
		e.fail(resolverFailed, "%s could not be looked up: %v.", host, err)
		return
	}
	var texts []string
	for _, addr := range found[:min(len(found), maxAddresses)] {
		e.addresses, texts = append(e.addresses, addr.Unmap()), append(texts, addr.Unmap().String())
	}
	e.note("%s is %s", host, strings.Join(texts, ", "))
}

func (e *exam) onLoopback() bool {
	return !slices.ContainsFunc(e.addresses, func(addr netip.Addr) bool { return !addr.IsLoopback() })
}

// dial keeps to the endpoint's address that was seen to work.
func (e *exam) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if address == hostPort(e.endpoint) {
		address = e.reached
	}
	return e.Dial(ctx, network, address)
}

type attempt struct {
	address string
	state   tls.ConnectionState
	trouble *trouble
}

// checkTLS tries every address, since a stale record fails only some clients.
func (e *exam) checkTLS(ctx context.Context) {
	if e.endpoint.Scheme == "http" && !e.onLoopback() {
		e.fail(plainHTTP, "%s is plain HTTP, which would carry tokens in the clear.", e.address())
		return
	}
	attempts := make([]attempt, len(e.addresses))
	var all sync.WaitGroup
	for i, addr := range e.addresses {
		all.Go(func() { attempts[i] = e.connect(ctx, net.JoinHostPort(addr.String(), port(e.endpoint))) })
	}
	all.Wait()

	good := slices.IndexFunc(attempts, func(a attempt) bool { return a.trouble == nil })
	if good < 0 {
		// What an address that answered has to say is of more use.
		telling := max(0, slices.IndexFunc(attempts, func(a attempt) bool { return a.trouble.problem != unreachable }))
		e.fail(attempts[telling].trouble.problem, "%s", attempts[telling].trouble.message)
		return
	}
	for _, a := range attempts {
		if a.trouble != nil && !e.onLoopback() {
			e.warn(partlyUnreachable, "%s", a.trouble.message)
		}
	}
	e.reached = attempts[good].address
	if e.endpoint.Scheme == "http" {
		e.note("plain HTTP, on loopback")
		return
	}
	state := attempts[good].state
	cert := state.PeerCertificates[0]
	e.note("%s, certificate from %s, good until %s", tls.VersionName(state.Version), cert.Issuer, cert.NotAfter.Format(time.DateOnly))
	if left := time.Until(cert.NotAfter); left < min(14*24*time.Hour, cert.NotAfter.Sub(cert.NotBefore)/5) {
		e.warn(certExpiring, "The certificate expires in %.0f hours.", left.Hours())
	}
}

func (e *exam) connect(ctx context.Context, address string) attempt {
	conn, err := e.Dial(ctx, "tcp", address)
	if err != nil {
		return attempt{trouble: unreachable.with("Nothing answers at %s: %v.", address, err)}
	}
	defer conn.Close()
	if e.endpoint.Scheme == "http" {
		return attempt{address: address}
	}
	secured := tls.Client(conn, &tls.Config{ServerName: e.endpoint.Hostname(), RootCAs: e.Roots})
	if err := secured.HandshakeContext(ctx); err != nil {
		return attempt{trouble: tlsProblem(err).with("TLS with %s failed: %v.", address, err)}
	}
	return attempt{address: address, state: secured.ConnectionState()}
}

func tlsProblem(err error) *problem {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return certExpired
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return certWrongName
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certUntrusted
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return notTLS
	}
	return tlsFailed
}
