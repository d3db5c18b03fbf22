package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/disk"
	"github.com/postern-mcp/postern/internal/store"
)

// storeIDFile, in the data directory, names the store that was last used from there.
const storeIDFile = "store-id"

var (
	// ErrNoStore says that no server has run there yet.
	ErrNoStore = errors.New("has no Postern data")
	// ErrStoreLost says that the store is not the one that the data directory has been used with.
	ErrStoreLost = errors.New("carrying on would undo `postern off`, and forget every token, hold, pin and limit")
)

// OpenStore opens the store of a server that has run before, for a command.
func OpenStore(ctx context.Context, cfg *config.Config) (*store.Store, error) {
	return openKnownStore(ctx, cfg, false)
}

// CreateStore is [OpenStore] for a first start too. It notes in the data directory which store that is.
func CreateStore(ctx context.Context, cfg *config.Config) (*store.Store, error) {
	state, err := openKnownStore(ctx, cfg, true)
	if err != nil {
		return nil, err
	}
	if err := rememberStore(ctx, cfg, state); err != nil {
		return nil, errors.Join(err, state.Close())
	}
	return state, nil
}

// AcceptStore makes the store that is there now, or an empty one, that of the data directory.
func AcceptStore(ctx context.Context, cfg *config.Config) error {
	state, err := openAnyStore(ctx, cfg)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := state.NoteReplaced(ctx); err != nil {
		return err
	}
	return rememberStore(ctx, cfg, state)
}

// openKnownStore refuses a store that has taken the place of the data directory's own.
func openKnownStore(ctx context.Context, cfg *config.Config, create bool) (*store.Store, error) {
	known, used, err := earlierStore(cfg)
	if err != nil {
		return nil, err
	}
	noStore := func(what string) error {
		return fmt.Errorf("%s %w; name the server's --config or --data-dir, or run `postern serve` first", what, ErrNoStore)
	}
	name := "the database that store names"
	if cfg.Store == "" {
		// Before SQLite sees it: that would delete the log of an emptied file, which may be all that is left.
		name = filepath.Join(cfg.DataDir, store.FileName)
		if empty := !hasContent(name); empty && used {
			return nil, storeLost(cfg, name+" is missing or empty")
		} else if empty && !create {
			return nil, noStore(cfg.DataDir)
		}
	}
	state, err := openAnyStore(ctx, cfg)
	if err != nil {
		return nil, err
	}
	switch id, idErr := state.ID(ctx); {
	case idErr != nil:
		err = idErr
	case id == "" && used:
		err = storeLost(cfg, name+" is empty")
	case id != known && known != "":
		err = storeLost(cfg, name+" holds another store")
	case id == "" && !create && state.Shared():
		err = noStore(name)
	default:
		return state, nil
	}
	return nil, errors.Join(err, state.Close())
}

func storeLost(cfg *config.Config, what string) error {
	return fmt.Errorf("%s, but %s shows that Postern has run before; %w.\n"+
		"If it is elsewhere, check --config, and its data_dir and store.\n"+
		"To restore a backup, see `postern store backup --help`.\n"+
		"To start over with what is there now, run `postern store accept`", what, cfg.DataDir, ErrStoreLost)
}

// earlierStore gives the ID that the data directory has noted, and whether anything there shows that it has had a store.
func earlierStore(cfg *config.Config) (id string, used bool, err error) {
	noted, err := os.ReadFile(filepath.Join(cfg.DataDir, storeIDFile))
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "", false, fmt.Errorf("%s is closed to this user; run the command as the user that Postern runs as", cfg.DataDir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", false, fmt.Errorf("data_dir: %w", err)
	}
	id = strings.TrimSpace(string(noted))
	return id, id != "" || hasContent(filepath.Join(cfg.AuditDir(), "audit.jsonl")), nil
}

func hasContent(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Size() > 0
}

func openAnyStore(ctx context.Context, cfg *config.Config) (*store.Store, error) {
	disk.UseReserve(cfg.DataDir)
	if cfg.Store == "" {
		return store.Open(ctx, cfg.DataDir)
	}
	// Carrying on would silently drop its limits, its pins and the off switch.
	if file := filepath.Join(cfg.DataDir, store.FileName); hasContent(file) {
		return nil, fmt.Errorf("store names PostgreSQL, but %s holds an SQLite store; run `postern store move`, or move that file away to do without its data", file)
	}
	return store.OpenPostgres(ctx, string(cfg.Store), cfg.DataDir)
}

func rememberStore(ctx context.Context, cfg *config.Config, state *store.Store) error {
	id, err := state.Pin(ctx)
	if err != nil {
		return err
	}
	if known, _, err := earlierStore(cfg); err != nil || known == id {
		return err
	}
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return fmt.Errorf("data_dir: %w", err)
	}
	return os.WriteFile(filepath.Join(cfg.DataDir, storeIDFile), []byte(id+"\n"), 0o600)
}
