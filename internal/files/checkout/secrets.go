package checkout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

const maxScannedForSecrets = 1 << 20

// leaveOutStagedSecrets treats a newly staged file of credentials as an untracked one. A file that was only moved is
// in the history already, and leaving it out would delete it.
func (l *listing) leaveOutStagedSecrets(ctx context.Context, repo repository, added []string) error {
	added = slices.DeleteFunc(added, func(path string) bool { return !secret.IsFile(os.DirFS(repo.Dir), path) })
	if len(added) == 0 {
		return nil
	}
	moved, err := repo.Records(ctx, "diff", "--cached", "--name-only", "-z", "--find-renames=100%", "--diff-filter=R")
	if err != nil {
		return err
	}
	leftOut := map[string]bool{}
	for _, path := range added {
		if !slices.Contains(moved, path) {
			leftOut[path] = true
			l.ignored, l.secrets = append(l.ignored, path), append(l.secrets, snapshot.QuotePath(path))
		}
	}
	isLeftOut := func(path string) bool { return leftOut[path] }
	l.files, l.uncommitted = slices.DeleteFunc(l.files, isLeftOut), slices.DeleteFunc(l.uncommitted, isLeftOut)
	return nil
}

// findLeaks notes the tracked files whose uncommitted edits add a credential.
func (l *listing) findLeaks(ctx context.Context, repo repository, edited []string) {
	for _, path := range edited {
		values := credentialsIn(repo.Dir, path)
		if len(values) == 0 {
			continue
		}
		// With no committed version or no readable allowlist, every value counts.
		committed, _ := repo.Run(ctx, "cat-file", "--filters", "HEAD:"+path)
		text, _ := os.ReadFile(filepath.Join(repo.Dir, secret.AllowlistFile))
		allowed, _ := secret.ParseAllowlist(text)
		isNew := func(value string) bool { return !strings.Contains(committed, value) && !allowed.AllowsValue(value) }
		if !allowed.AllowsPath(path) && slices.ContainsFunc(values, isNew) {
			l.leaks = append(l.leaks, path)
		}
	}
}

func credentialsIn(dir, path string) (values []string) {
	file := filepath.Join(dir, path)
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxScannedForSecrets {
		return nil
	}
	content, _ := os.ReadFile(file) // the capture reports a file that cannot be read
	text := string(content)
	if strings.Contains(text, "\x00") {
		return nil
	}
	for _, f := range secret.FindUnmarked(text) {
		values = append(values, text[f.Start:f.End])
	}
	if secret.ByName(path) {
		for line := range strings.Lines(text) {
			if !strings.Contains(line, secret.AllowMark) {
				values = append(values, secret.EnvCredentials(line)...)
			}
		}
	}
	return values
}

// checkNoLeaks refuses a working tree whose edits would put a credential on the task's branch.
func (l *listing) checkNoLeaks() error {
	if len(l.leaks) == 0 {
		return nil
	}
	return fmt.Errorf("uncommitted edits to %q add what looks like a credential, which would be uploaded and committed: "+
		"remove it, or start from the last commit with --ref HEAD. If it is no secret, put a %s comment on its line or allow it in %s",
		l.leaks, secret.AllowMark, secret.AllowlistFile)
}
