package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	oldestVersion  = 14
	fetchedVersion = 17
)

// releases are the builds that can be fetched. The library holds their checksums.
var releases = map[int]embeddedpostgres.PostgresVersion{
	15: embeddedpostgres.V15, 16: embeddedpostgres.V16, 17: embeddedpostgres.V17, 18: embeddedpostgres.V18,
}

type binaries struct {
	dir     string
	release func() error
}

// findBinaries returns the programs of the given major version, or of any when it is zero.
func findBinaries(ctx context.Context, version int) (*binaries, error) {
	if dir, _ := installed(ctx, version); dir != "" {
		return &binaries{dir: dir}, nil
	}
	version = cmp.Or(version, fetchedVersion)
	fetched, err := fetch(ctx, version)
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL %d is not installed and could not be fetched; "+
			"install it, for example with apt or Homebrew: %w", version, err)
	}
	return fetched, nil
}

// Installed returns the folder and major version of the programs that a first Start would use. The folder is
// empty when Start would fetch them.
func Installed(ctx context.Context) (dir string, version int) { return installed(ctx, 0) }

func installed(ctx context.Context, wanted int) (dir string, version int) {
	for dir := range installedFolders(ctx) {
		if found := versionIn(ctx, dir); found >= oldestVersion && (wanted == 0 || wanted == found) {
			return dir, found
		}
	}
	return "", 0
}

func installedFolders(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		if path, err := exec.LookPath("postgres"); err == nil {
			path, err = filepath.EvalSymlinks(path)
			if err == nil && !yield(filepath.Dir(path)) {
				return
			}
		}
		if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil && !yield(strings.TrimSpace(string(out))) {
			return
		}
		for _, pattern := range []string{
			"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
		} {
			dirs, _ := filepath.Glob(pattern)
			for _, dir := range slices.Backward(dirs) {
				if !yield(dir) {
					return
				}
			}
		}
	}
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// versionIn returns the major version of the server in dir, or zero when it has none that the server's user can run.
func versionIn(ctx context.Context, dir string) int {
	if _, err := os.Stat(filepath.Join(dir, "initdb")); err != nil {
		return 0
	}
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "postgres"), "--version")
	cmd.Dir, cmd.SysProcAttr = "/", runAs(serverUser)
	out, _ := cmd.Output()
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return 0
	}
	version, _ := strconv.Atoi(string(match[1]))
	return version
}

func fetch(ctx context.Context, version int) (*binaries, error) {
	release, ok := releases[version]
	if !ok {
		return nil, fmt.Errorf("no build of version %d is known", version)
	}
	// Root's own cache is closed to the server's user.
	cache := "/var/cache"
	if !isRoot() {
		var err error
		cache, err = os.UserCacheDir()
		if err != nil {
			return nil, err
		}
	}
	cache = filepath.Join(cache, "pi-harness-postgres")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return nil, err
	}
	slog.Info("PostgreSQL is not installed; using a fetched build", "version", string(release), "cache", cache)
	build, err := embeddedpostgres.DownloadProvider{CacheDir: cache}.Acquire(ctx,
		embeddedpostgres.BinaryRequest{Version: release, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return nil, err
	}
	if isRoot() {
		if err := openToAll(cache); err != nil {
			return nil, errors.Join(err, build.Release())
		}
	}
	return &binaries{dir: filepath.Join(build.Dir, "bin"), release: build.Release}, nil
}

// openToAll lets everyone read and run what the owner can.
func openToAll(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		owners := info.Mode() & 0o500
		return os.Chmod(path, info.Mode()|owners>>3|owners>>6)
	})
}
