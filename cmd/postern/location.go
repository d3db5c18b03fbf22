package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/internal/store"
)

// location is the flags by which a command finds a server's data. Embed it in the command.
type location struct {
	Config  string `short:"c" placeholder:"FILE" env:"POSTERN_CONFIG" help:"The configuration (default: postern.yaml, here or in /etc/postern)."`
	DataDir string `placeholder:"DIR" help:"The data directory, for a server that has no configuration file (default: postern-data)."`
}

// file is the configuration to read, or "" if the server has none. --data-dir
// alone means a server without one, whatever lies in the working directory.
func (l location) file() string {
	if l.Config != "" || l.DataDir != "" {
		return l.Config
	}
	return config.Find()
}

// path is where the data directory should be. It reads only data_dir, so no
// secret's variable has to be set.
func (l location) path() (string, error) {
	if l.DataDir != "" || l.file() == "" {
		return filepath.Abs(cmp.Or(l.DataDir, config.DefaultDataDir))
	}
	cfg, err := config.LoadKeys(l.file(), "data_dir")
	if err != nil {
		return "", err
	}
	return cfg.DataDir, nil
}

// storeConfig has only DataDir and Store.
func (l location) storeConfig() (cfg *config.Config, err error) {
	if cfg = new(config.Config); l.file() != "" {
		if cfg, err = config.LoadKeys(l.file(), "store"); err != nil {
			return nil, err
		}
	}
	cfg.DataDir, err = l.path()
	return cfg, err
}

// openStore opens the store of a server that has run before.
func (l location) openStore(ctx context.Context) (*store.Store, error) {
	cfg, err := l.storeConfig()
	if err != nil {
		return nil, err
	}
	return server.OpenStore(ctx, cfg)
}

// openOrCreateStore is for commands that prepare a server's first start. It
// makes a store only where a configuration file puts it, and says so.
func (l location) openOrCreateStore(ctx context.Context) (*store.Store, error) {
	state, err := l.openStore(ctx)
	if !errors.Is(err, server.ErrNoStore) || l.DataDir != "" || l.file() == "" {
		return state, err
	}
	cfg, err := l.storeConfig()
	if err != nil {
		return nil, err
	}
	if cfg.Store == "" {
		var folder syscall.Stat_t
		if syscall.Stat(cfg.DataDir, &folder) == nil && os.Geteuid() == 0 && folder.Uid != 0 {
			return nil, fmt.Errorf("%s belongs to another user, who could not use a store that root made; start the server first, or run this as that user", cfg.DataDir)
		}
		fmt.Fprintf(os.Stderr, "Starting a new store in %s, the data directory of %s.\n", cfg.DataDir, l.file())
		return server.CreateStore(ctx, cfg)
	}
	// This machine may be no replica, so it gets no data directory.
	fmt.Fprintf(os.Stderr, "Starting a new store in the database that %s names.\n", l.file())
	if state, err = store.OpenPostgres(ctx, string(cfg.Store), cfg.DataDir); err != nil {
		return nil, err
	}
	if _, err := state.Pin(ctx); err != nil {
		return nil, errors.Join(err, state.Close())
	}
	return state, nil
}

// publicURL is the origin at which clients reach the server.
func (l location) publicURL() (string, error) {
	if file := l.file(); file != "" {
		cfg, err := config.LoadKeys(file, "public_url", "listen", "tls", "trusted_proxies")
		if err != nil {
			return "", err
		}
		return cfg.PublicURL, nil
	}
	dir, err := l.path()
	if err != nil {
		return "", err
	}
	noted, err := os.ReadFile(filepath.Join(dir, config.URLFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no %s here, and no server has run from %s; give --config, --data-dir or the URL", config.DefaultFile, dir)
	}
	return strings.TrimSpace(string(noted)), err
}
