package checkout

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
)

// withCleanFiltersApart returns scratch with its clean filters run in an empty folder. Git would run them among the files
// that it adds, where `./clean` or `python -m clean` may be a program that an agent wrote.
func withCleanFiltersApart(ctx context.Context, scratch git.Repo) (git.Repo, error) {
	records, err := scratch.Records(ctx, "config", "-z", "--get-regexp", `^filter\..*\.(clean|process)$`)
	if err != nil && git.ExitCode(err) != 1 {
		return scratch, err
	}
	for _, record := range records {
		key, command, _ := strings.Cut(record, "\n")
		if command != "" {
			// Git would commit a file as it is if its filter failed, as one with a relative path does here.
			scratch = scratch.WithConfig(key[:strings.LastIndexByte(key, '.')] + ".required=true")
			command = `cd "$PI_HARNESS_FILTER_DIR" || exit; export GIT_WORK_TREE="$PWD"; ` + command
		}
		scratch = scratch.WithConfig(key + "=" + command)
	}
	empty := filepath.Join(filepath.Dir(scratch.Dir), "filters")
	return scratch.WithEnv("PI_HARNESS_FILTER_DIR=" + empty), os.Mkdir(empty, 0o700)
}
