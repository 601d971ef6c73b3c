package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

const (
	// serverUser runs root's server, since Postgres refuses root. No account has this id, so no other program
	// shares the server's rights. It lies in a range that neither distributions nor systemd hand out.
	serverUser = 60917
	role       = "pi_harness"
)

func isRoot() bool { return os.Geteuid() == 0 }

func serverOwner() int {
	if isRoot() {
		return serverUser
	}
	return os.Geteuid()
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// clusterVersion returns the major version of the folder's cluster, or zero when it has none.
func (s *Server) clusterVersion() (int, error) {
	text, err := os.ReadFile(s.path("data", "PG_VERSION"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// createCluster builds the cluster aside and renames it, so that an interrupted first start leaves none.
func (s *Server) createCluster(ctx context.Context) error {
	if entries, _ := os.ReadDir(s.path("data")); len(entries) > 0 {
		return errors.New("data/ has files but no PG_VERSION: restore it from a backup, or move it away to start afresh")
	}
	lock, err := s.evictOrphans(ctx)
	if err != nil {
		return err
	}
	closeQuietly(lock)
	stage, password := s.path("new"), []byte(rand.Text())
	if err := errors.Join(
		os.RemoveAll(stage), os.Mkdir(stage, 0o700),
		os.WriteFile(s.path("new", "password"), password, 0o600), os.WriteFile(s.path("password"), password, 0o600),
	); err != nil {
		return err
	}
	// initdb insists on a user with an account.
	builder := os.Geteuid()
	if isRoot() {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return fmt.Errorf("find an account for initdb, which refuses root: %w", err)
		}
		builder, err = strconv.Atoi(nobody.Uid)
		if err != nil {
			return err
		}
		if err := errors.Join(os.Chmod(s.dir, 0o711), chownAll(stage, builder)); err != nil {
			return err
		}
	}
	initdb, err := s.spawn(ctx, builder, "initdb", "--pgdata", dataPath(s.dir, "new/data"),
		"--username", role, "--pwfile", dataPath(s.dir, "new/password"), "--auth", "scram-sha-256",
		"--encoding", "UTF8", "--locale", "C", "--no-sync", "--no-instructions")
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { shutDown(initdb) })()
	<-initdb.Exited
	if initdb.Err != nil {
		err := s.failure("initdb", initdb.Err)
		if strings.Contains(err.Error(), "could not look up effective user ID") {
			return fmt.Errorf("%w; run as a user who has an entry in /etc/passwd", err)
		}
		return err
	}
	if err := errors.Join(syncAll(stage), syncPath(s.path("password"))); err != nil {
		return err
	}
	if err := os.Rename(s.path("new", "data"), s.path("data")); err != nil {
		return err
	}
	return errors.Join(syncPath(s.dir), os.RemoveAll(stage))
}

// adoptCluster gives the cluster to the server's user: it may be new, or a copy from a backup.
func (s *Server) adoptCluster() error {
	data := s.path("data")
	info, err := os.Stat(data)
	if err != nil {
		return err
	}
	if isRoot() {
		if ownerOf(info) != serverUser {
			err = chownAll(data, serverUser)
		}
		err = errors.Join(err, os.Chmod(s.dir, 0o711))
	}
	return errors.Join(err, os.Chmod(data, 0o700))
}

// chownAll changes the root last, so that its owner says whether the work was finished.
func chownAll(root string, id int) error {
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		return os.Lchown(path, id, id)
	})
	if err != nil {
		return err
	}
	return os.Chown(root, id, id)
}

// syncAll flushes a thousand small files side by side, which initdb would do one at a time.
func syncAll(root string) error {
	var group errgroup.Group
	group.SetLimit(32)
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			group.Go(func() error { return syncPath(path) })
		}
		return err
	})
	return errors.Join(err, group.Wait())
}

// syncPath calls fsync itself, as Postgres does. On macOS, File.Sync would flush the whole drive for each file.
func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer closeQuietly(f)
	return syscall.Fsync(int(f.Fd()))
}
