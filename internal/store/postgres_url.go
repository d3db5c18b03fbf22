package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// pgx sends each option that it does not know to the server, which refuses it. These are the rest of libpq's:
// https://www.postgresql.org/docs/current/libpq-connect.html#LIBPQ-PARAMKEYWORDS
var (
	// Text is always UTF-8, and never compressed or sent by GSSAPI.
	needlessOptions = []string{"client_encoding", "sslcompression", "gsslib", "gssdelegation"}
	// Passing over one of these would weaken the connection in silence.
	unsupportedOptions = []string{
		"sslcrl", "sslcrldir", "sslkeylogfile", "requiressl", "requirepeer", "replication",
		"scram_client_key", "scram_server_key", "oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope",
	}
	tlsVersions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS12, "tlsv1.1": tls.VersionTLS12, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}
)

// CheckPostgresURL finds the mistakes in a URL without connecting. Its error never quotes the URL.
func CheckPostgresURL(url string) error {
	_, _, err := parsePostgresURL(url)
	return err
}

func parsePostgresURL(url string) (*pgx.ConnConfig, []stdlib.OptionOpenDB, error) {
	config, err := pgx.ParseConfig(url)
	// Given hostaddr alone, pgx has chosen a Unix socket, and so no TLS.
	if err == nil && config.RuntimeParams["hostaddr"] != "" && strings.HasPrefix(config.Host, "/") {
		config, err = pgx.ParseConfig(url + "&host=" + config.RuntimeParams["hostaddr"])
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, nil, file
	} else if err != nil { // pgx quotes the URL, and cannot find the password in every malformed one
		return nil, nil, errors.New("the URL has a wrong port or option; write postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full")
	}
	// A pooler in transaction mode hands a named prepared statement to whoever comes next.
	if !strings.Contains(url, "default_query_exec_mode=") {
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectPatience)

	options := &libpqOptions{left: config.RuntimeParams}
	options.left["application_name"] = cmp.Or(options.left["application_name"], options.take("fallback_application_name"), "postern")
	config.DialFunc = options.dialer(config.ConnectTimeout).DialContext
	hosts := hostsOf(config)
	options.applyToHosts(hosts)
	setHosts(config, hosts)
	if len(hosts) > 1 && config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	shuffle := options.oneOf("load_balance_hosts", "disable", "random") == "random"
	options.oneOf("gssencmode", "disable", "prefer")
	for _, name := range slices.Concat(needlessOptions, unsupportedOptions) {
		if options.take(name) != "" && slices.Contains(unsupportedOptions, name) {
			options.fail(name, "Postern does not support this option; remove it")
		}
	}
	if !shuffle {
		return config, nil, options.err
	}
	return config, []stdlib.OptionOpenDB{stdlib.OptionBeforeConnect(func(_ context.Context, next *pgx.ConnConfig) error {
		order := slices.Clone(hosts)
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		setHosts(next, order)
		return nil
	})}, options.err
}

// host is the attempts at one server: two, where sslmode leaves TLS open.
type host []*pgconn.FallbackConfig

func hostsOf(config *pgx.ConnConfig) []host {
	hosts := []host{{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}}
	for _, next := range config.Fallbacks {
		last := &hosts[len(hosts)-1]
		if first := (*last)[0]; first.Host == next.Host && first.Port == next.Port && (first.TLSConfig == nil) != (next.TLSConfig == nil) {
			*last = append(*last, next)
		} else {
			hosts = append(hosts, host{next})
		}
	}
	return hosts
}

func setHosts(config *pgx.ConnConfig, hosts []host) {
	attempts := slices.Concat(hosts...)
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = attempts[0].Host, attempts[0].Port, attempts[0].TLSConfig, attempts[1:]
}

// libpqOptions takes the options that are for the client out of those that pgx has left for the server.
type libpqOptions struct {
	left map[string]string
	err  error
}

func (o *libpqOptions) take(name string) string {
	defer delete(o.left, name)
	return o.left[name]
}

func (o *libpqOptions) fail(name, mend string) {
	o.err = errors.Join(o.err, fmt.Errorf("the URL's %s: %s", name, mend))
}

func (o *libpqOptions) oneOf(name string, values ...string) string {
	value := strings.ToLower(o.take(name))
	if value != "" && !slices.Contains(values, value) {
		o.fail(name, "use one of "+strings.Join(values, ", "))
	}
	return value
}

func (o *libpqOptions) number(name, otherwise string) int {
	n, err := strconv.ParseUint(cmp.Or(o.take(name), otherwise), 10, 31)
	if err != nil {
		o.fail(name, "expected a whole number")
	}
	return int(n)
}

func (o *libpqOptions) dialer(timeout time.Duration) *net.Dialer {
	dialer := &net.Dialer{Timeout: timeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   o.number("keepalives", "1") != 0,
		Idle:     time.Duration(o.number("keepalives_idle", "0")) * time.Second,
		Interval: time.Duration(o.number("keepalives_interval", "0")) * time.Second,
		Count:    o.number("keepalives_count", "0"),
	}}
	const tcpUserTimeout = 18 // only Linux has it, and libpq too passes over it elsewhere
	if millis := o.number("tcp_user_timeout", "0"); millis > 0 && runtime.GOOS == "linux" {
		dialer.Control = func(network, _ string, conn syscall.RawConn) (err error) {
			if network == "unix" {
				return nil
			}
			failed := conn.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, millis) })
			return errors.Join(failed, err)
		}
	}
	return dialer
}

// applyToHosts leaves each host's name in its TLS settings, so that verify-full checks that and not hostaddr.
func (o *libpqOptions) applyToHosts(hosts []host) {
	addresses := make([]string, len(hosts))
	if given := o.take("hostaddr"); given != "" {
		addresses = strings.Split(given, ",")
	}
	if len(addresses) != len(hosts) || slices.ContainsFunc(addresses, func(address string) bool {
		_, err := netip.ParseAddr(address)
		return address != "" && err != nil
	}) {
		o.fail("hostaddr", "give one IP address for each host")
		addresses = make([]string, len(hosts))
	}
	oldest := tlsVersions[o.oneOf("ssl_min_protocol_version", "tlsv1", "tlsv1.1", "tlsv1.2", "tlsv1.3")]
	newest := tlsVersions[o.oneOf("ssl_max_protocol_version", "tlsv1.2", "tlsv1.3")]
	for i, attempts := range hosts {
		for _, attempt := range attempts {
			attempt.Host = cmp.Or(addresses[i], attempt.Host)
			if attempt.TLSConfig != nil {
				attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = oldest, newest
			}
		}
	}
}
