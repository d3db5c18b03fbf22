package config

import (
	"errors"
	"path/filepath"
	"regexp"
)

// StoreURL names the PostgreSQL database that replicas share. It may hold a password.
type StoreURL string

// With a bare @, /, ? or # in it, part of a password would pass for the host or
// the database, and so be quoted by an error.
var storeSyntax = regexp.MustCompile(`^postgres(ql)?://(([^@/?#%\s]|%[[:xdigit:]]{2})*@)?([^@#%\s]|%[[:xdigit:]]{2})*$`)

// UnmarshalText never quotes the URL.
func (u *StoreURL) UnmarshalText(text []byte) error {
	if !storeSyntax.Match(text) {
		return errors.New("expected postgres://USER:PASSWORD@HOST:5432/DATABASE, with any @ / ? # % or space in the password written as %40 %2F %3F %23 %25 %20; without this key the store is SQLite in data_dir")
	}
	*u = StoreURL(text)
	return nil
}

// URLFile is in the data directory. It is how `postern connect` learns the URL of a server that has no file.
const URLFile = "public_url"

// AuditDir holds this server's audit log.
func (c *Config) AuditDir() string { return filepath.Join(c.DataDir, "audit") }

// CertificatesDir holds the ACME account and certificates of a server on SQLite.
func (c *Config) CertificatesDir() string { return filepath.Join(c.DataDir, "certificates") }
