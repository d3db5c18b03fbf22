package store

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5/stdlib"
)

// Peek opens a store for reading: the one in PostgreSQL, or for "" that in dataDir. It creates and upgrades
// nothing, so it is safe beside a server of another version. The error is [fs.ErrNotExist] if there is no file.
func Peek(dataDir, postgresURL string) (*Store, error) {
	if postgresURL != "" {
		config, options, err := parsePostgresURL(postgresURL)
		if err != nil {
			return nil, fmt.Errorf("store: %w", err)
		}
		link := &connector{Connector: stdlib.GetConnector(*config, options...)}
		db := link.pool(1)
		return &Store{link: link, db: db, writer: writer{db, true}}, nil
	}
	path, err := filepath.Abs(filepath.Join(dataDir, FileName))
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 { // SQLite would delete its log, which may be all that is left
		return nil, fmt.Errorf("%s is empty", path)
	}
	name := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "mode=rw&_pragma=query_only(1)&" + waitForLock}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	return &Store{path: path, db: db, writer: writer{DB: db}}, nil
}
