package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

// sampleSchema is that of the saved sample, and of the release that wrote it.
const sampleSchema = 7

func dirWith(t *testing.T, file string) string {
	dir := t.TempDir()
	valueOf(0, os.WriteFile(filepath.Join(dir, FileName), valueOf(os.ReadFile(file)), 0o600))
	return dir
}

func schemaIn(t *testing.T, dir string) int64 {
	db := valueOf(openFile(filepath.Join(dir, FileName), "", 1))
	defer db.Close()
	return valueOf(valueOf(migrator(db, false)).GetDBVersion(t.Context()))
}

// checkUpgradeBackup restores the backup, and finds the sample in it at the schema that the earlier release knows.
func checkUpgradeBackup(t *testing.T, upgraded *Store, dataDir string) {
	t.Helper()
	file := filepath.Join(dataDir, "postern-schema-7.db")
	if upgraded.UpgradeBackup() != file || valueOf(os.Stat(file)).Mode().Perm() != 0o600 {
		t.Fatalf("the backup is %q", upgraded.UpgradeBackup())
	}
	restored := dirWith(t, file)
	if schema := schemaIn(t, restored); schema != sampleSchema {
		t.Errorf("the backup has schema %d", schema)
	}
	checkSample(&subject{T: t, Store: openIn(t, restored)})
}

func TestAnUpgradeMakesABackupFirst(t *testing.T) {
	t.Parallel()
	dir := dirWith(t, samplePath)
	checkUpgradeBackup(t, openIn(t, dir), dir)
	for _, dir := range []string{dir, t.TempDir()} {
		if file := openIn(t, dir).UpgradeBackup(); file != "" {
			t.Errorf("a store that is new or up to date was backed up to %s", file)
		}
	}
}

func TestAnUpgradeClearsAwayItsBackupThatWasCutShort(t *testing.T) {
	t.Parallel()
	dir := dirWith(t, samplePath)
	unfinished, another := filepath.Join(dir, ".postern-schema-7.db-123"), filepath.Join(dir, ".nightly.db-123")
	for _, folder := range []string{unfinished, another} {
		valueOf(0, os.Mkdir(folder, 0o700))
		valueOf(0, os.WriteFile(filepath.Join(folder, FileName), []byte("half"), 0o600))
	}
	checkUpgradeBackup(t, openIn(t, dir), dir)
	if _, err := os.Stat(unfinished); err == nil {
		t.Error("the half-made copy still takes up the disk")
	}
	valueOf(os.Stat(another))
}

func TestWithoutABackupNothingIsUpgraded(t *testing.T) {
	t.Parallel()
	dir := dirWith(t, samplePath)
	valueOf(0, os.MkdirAll(filepath.Join(dir, schemaBackupName(sampleSchema), "in the way"), 0o700))
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "left as it is") {
		t.Errorf("got %v", err)
	}
	if schema := schemaIn(t, dir); schema != sampleSchema {
		t.Errorf("the store has schema %d", schema)
	}
}

func anUpgradeOfPostgresMakesABackup(t *testing.T, cluster *pgtest.Cluster) {
	url, ctx := cluster.Database(t), t.Context()
	config, options, err := parsePostgresURL(url)
	valueOf(0, err)
	link := &connector{Connector: stdlib.GetConnector(*config, options...)}
	old := &Store{link: link, db: link.pool(1), writer: writer{link.pool(2), true}}
	defer old.Close()
	valueOf(valueOf(migrator(old.writer.DB, true)).UpTo(patiently(ctx), sampleSchema))
	sample := valueOf(openSQLite(ctx, dirWith(t, samplePath), sampleSchema))
	defer sample.Close()
	valueOf(sample.MoveTo(ctx, old, os.DirFS(t.TempDir())))

	dataDir := filepath.Join(t.TempDir(), "new")
	upgraded := valueOf(OpenPostgres(ctx, url, dataDir))
	defer upgraded.Close()
	checkUpgradeBackup(t, upgraded, dataDir)
}

type folder struct {
	fs.FileInfo
	owner uint32
	mode  fs.FileMode
}

func (f folder) Mode() fs.FileMode { return f.mode }
func (f folder) Sys() any          { return &syscall.Stat_t{Uid: f.owner} }

func TestOnlyAGroupsVolumeMayBelongToAnother(t *testing.T) {
	for f, want := range map[folder]bool{
		{mode: fs.ModeSetgid | 0o775}:              true,
		{mode: fs.ModeSetgid | 0o770}:              true,
		{mode: fs.ModeSetgid | 0o777}:              false,
		{mode: 0o775}:                              false,
		{mode: fs.ModeSetgid | 0o770, owner: 1000}: false,
	} {
		if isGroupVolume(f) != want {
			t.Errorf("%v of user %d: want %t", f.mode, f.owner, want)
		}
	}
}
