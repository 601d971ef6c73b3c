package demo

import (
	"context"
	"embed"
	"io/fs"
	"os"

	"github.com/piharness/pi-harness/internal/files/git"
)

//go:embed sample
var sample embed.FS

// createRepository commits the sample, two of whose four tests fail.
func (d *demo) createRepository(ctx context.Context) error {
	files, err := fs.Sub(sample, "sample")
	if err != nil {
		return err
	}
	if err := os.CopyFS(d.repo, files); err != nil {
		return err
	}
	for _, args := range [][]string{{"init", "--quiet", "--initial-branch=main"}, {"add", "."}, {"commit", "--quiet", "--message=Add slugify and its tests"}} {
		if _, err := d.git(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) git(ctx context.Context, args ...string) (string, error) {
	return git.New(d.repo, d.env).Feed(ctx, "", args...)
}
