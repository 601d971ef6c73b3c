package local

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/piharness/pi-harness/internal/core/config"
)

// repositoryFolder holds a repository's extensions/.
const repositoryFolder = ".pi-harness"

// maxExtensionBytes bounds what is read of a repository that nobody has trusted.
const maxExtensionBytes = 64 << 20

// Trusted lists the operator's copies of a repository's extensions. They are what runs, so no later change to the
// repository, whether pulled or an agent's, runs outside the sandbox unseen.
func (h Home) Trusted(repository string) []string {
	return config.FindExtensions(h.trustDir(repository), nil)
}

// Untrusted names the repository's extensions that the operator has not trusted as they now are.
func (h Home) Untrusted(repository string) (names []string) {
	for _, dir := range config.FindExtensions(filepath.Join(repository, repositoryFolder), nil) {
		name := filepath.Base(dir)
		if trusted, err := os.ReadFile(h.trustRecord(repository, name)); err == nil {
			if now, err := digestExtension(dir); err == nil && now == string(trusted) {
				continue
			}
		}
		names = append(names, name)
	}
	return names
}

// Trust copies one of a repository's extensions to the data folder, and returns what the copy declares.
func (h Home) Trust(repository, name string) (*config.Config, error) {
	source := filepath.Join(repository, repositoryFolder, "extensions", name)
	if !slices.Contains(config.FindExtensions(filepath.Join(repository, repositoryFolder), nil), source) || filepath.Base(source) != name {
		return nil, fmt.Errorf("there is no extension %q in %s", name, filepath.Join(repository, repositoryFolder, "extensions"))
	}
	digest, err := digestExtension(source)
	if err != nil {
		return nil, fmt.Errorf("cannot trust %s: %w", source, err)
	}
	if _, err := config.LoadExtension(source); err != nil {
		return nil, err
	}
	target := filepath.Join(h.trustDir(repository), "extensions", name)
	if err := errors.Join(h.Create(), os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
		return nil, err
	}
	staged, err := os.MkdirTemp(h.trustDir(repository), "copy")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(staged) }()
	if err := os.CopyFS(staged, os.DirFS(source)); err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(target), os.Rename(staged, target)); err != nil {
		return nil, err
	}
	if err := os.WriteFile(h.trustRecord(repository, name), []byte(digest), 0o600); err != nil {
		return nil, err
	}
	return config.LoadExtension(target)
}

// Untrust removes the copy that Trust made.
func (h Home) Untrust(repository, name string) error {
	for _, dir := range h.Trusted(repository) {
		if filepath.Base(dir) == name {
			return errors.Join(os.RemoveAll(h.trustRecord(repository, name)), os.RemoveAll(dir))
		}
	}
	return fmt.Errorf("no extension %q of %s is trusted", name, repository)
}

func (h Home) trustDir(repository string) string {
	return h.Path(fmt.Sprintf("trusted/%.12x", sha256.Sum256([]byte(repository))))
}

func (h Home) trustRecord(repository, name string) string {
	return filepath.Join(h.trustDir(repository), name+".sha256")
}

func digestExtension(dir string) (string, error) {
	digest, room := sha256.New(), int64(maxExtensionBytes)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is a link or a special file: replace it with a plain one", path)
		}
		room -= info.Size()
		if room < 0 {
			return fmt.Errorf("it is over %d MiB: name it with --extension instead", maxExtensionBytes>>20)
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(digest, "%q %d %t\n", path, info.Size(), info.Mode()&0o100 != 0)
		_, err = io.Copy(digest, file)
		return errors.Join(err, file.Close())
	})
	return fmt.Sprintf("%x", digest.Sum(nil)), err
}
