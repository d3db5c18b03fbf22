package nats

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	natsgo "github.com/nats-io/nats.go"

	"github.com/postern-mcp/postern/internal/selector"
)

const connectTimeout = 5 * time.Second

func (b *bus) connect(ctx context.Context, caller selector.Caller) (*natsgo.Conn, error) {
	dialer := &dialer{ctx: ctx}
	options := []natsgo.Option{
		natsgo.Name("postern"),
		natsgo.Timeout(connectTimeout),
		natsgo.SetCustomDialer(dialer),
		natsgo.SkipHostLookup(),
		natsgo.NoReconnect(),
		natsgo.IgnoreDiscoveredServers(),
		// Without this a refused subscription looks like a quiet subject.
		natsgo.PermissionErrOnSubscribe(true),
		// The capture hears of these errors itself. The default handler prints them.
		natsgo.ErrorHandler(func(*natsgo.Conn, *natsgo.Subscription, error) {}),
	}
	if b.RootCAs != nil {
		options = append(options, natsgo.Secure(&tls.Config{RootCAs: b.RootCAs}))
	}
	switch login := b.loginOf(caller); {
	case login.CredsFile != "":
		options = append(options, natsgo.UserCredentials(login.CredsFile))
	case login.Token != "":
		options = append(options, natsgo.Token(login.Token))
	case login.User != "":
		options = append(options, natsgo.UserInfo(login.User, login.Password))
	}
	conn, err := natsgo.Connect(b.URL, options...)
	if err != nil {
		return nil, b.explain(err, dialer.failure)
	}
	return conn, nil
}

// dialer keeps the cause of a failure, which the client reports as "no servers available".
type dialer struct {
	ctx     context.Context
	failure error
}

func (d *dialer) Dial(network, address string) (conn net.Conn, err error) {
	conn, d.failure = (&net.Dialer{Timeout: connectTimeout}).DialContext(d.ctx, network, address)
	return conn, d.failure
}

func (b *bus) explain(err, dialFailure error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case dialFailure != nil:
		return fmt.Errorf("the NATS server at %s cannot be reached (%w). Check that it is running and that url is right", b.address, dialFailure)
	case errors.Is(err, natsgo.ErrAuthorization), errors.Is(err, natsgo.ErrAuthExpired), errors.Is(err, natsgo.ErrAuthRevoked):
		return fmt.Errorf("the NATS server at %s refused Postern's credentials (%w). Check user and password, token or creds_file", b.address, err)
	case untrusted:
		return fmt.Errorf("the NATS server at %s is not trusted (%w). If it has a private CA, set ca_file", b.address, err)
	case unreadable:
		return fmt.Errorf("the NATS credentials cannot be read (%w). Check creds_file", err)
	}
	// Over WebSocket, a server that refuses the credentials may hang up before it can be heard.
	return fmt.Errorf("connecting to the NATS server at %s failed (%w). Check user and password, token or creds_file, "+
		"and that url has the scheme and port of one of its listeners", b.address, err)
}
