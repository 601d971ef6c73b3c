package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/tools/packages/registry"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// sourceFlags say where a task's starting tree comes from.
type sourceFlags struct {
	repo, ref, git string
	push           bool
	include        []string
	// hideLater is for evaluations, whose answers may be in later commits.
	hideLater bool
}

func (s *sourceFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&s.repo, "repo", "", "the repository's `DIR` (default: the current one)")
	flags.StringVar(&s.ref, "ref", "", "start from this `REF` instead of the working tree")
	flags.StringVar(&s.git, "git", "", "have the server clone this `URL`, which its operator must allow")
	flags.StringArrayVar(&s.include, "include", nil, "let commands see the ignored files that match `GLOB`; they are never delivered")
	flags.BoolVar(&s.push, "push", false, "with --git, push the verified result to the branch pi-harness/ID")
}

// root is the top of the checkout, or "" when the server clones.
func (s *sourceFlags) root(ctx context.Context) (string, error) {
	if s.git != "" {
		return "", nil
	}
	return repositoryRoot(ctx, s.repo)
}

func repositoryRoot(ctx context.Context, dir string) (string, error) {
	root, err := checkout.Root(ctx, cmp.Or(dir, "."))
	if err != nil {
		return "", exitWith(exitUsage, err)
	}
	return root, nil
}

// upload sends the server what it lacks of the starting tree.
func (a *app) upload(ctx context.Context, server *server, repo string, flags sourceFlags) (*harnessv1.Source, error) {
	// Unlike an upload, this fails at once if the server or the token is wrong.
	about, err := server.Access.GetServer(ctx, &harnessv1.GetServerRequest{})
	if err != nil {
		return nil, err
	}
	lends := repo != "" && about.GetLocalSources() && server.onThisMachine()
	if len(flags.include) > 0 && !lends {
		return nil, usagef("--include needs a checkout and a server on this machine, because such files are never uploaded")
	}
	include, err := includePatterns(repo, flags.include)
	if err != nil {
		return nil, exitWith(exitUsage, err)
	}
	if repo == "" {
		return &harnessv1.Source{Git: &harnessv1.GitRemote{Url: flags.git, Ref: flags.ref, Push: flags.push}}, nil
	}
	options := checkout.ImportOptions{Ref: flags.ref, HideLater: flags.hideLater, LendHistory: lends, OnUncommitted: func(paths []string) error {
		a.notes.Printf("%s %s\n", terminal.Yellow.Of("Uncommitted work is part of the task (leave it out with --ref HEAD):"), render.Some(paths))
		return nil
	}}
	options.OnSecrets = func(paths []string) {
		a.notes.Printf("%s %s\n", terminal.Yellow.Of("These uncommitted files hold credentials and are not uploaded (--include lends one to commands):"), strings.Join(paths, ", "))
	}
	options.CacheDir = importCache()
	source, err := checkout.Import(ctx, repo, server.BlobStore(), options)
	if err != nil {
		if ctx.Err() == nil {
			err = exitWith(exitUsage, err)
		}
		return nil, err
	}
	if lends {
		source.Local.Env, source.Local.Include = sandbox.ToolchainEnv(os.Environ()), include
		maps.Copy(source.Local.Env, registry.Variables())
	} else {
		source.Local = nil
	}
	return source, nil
}

// importCache returns "" on a machine with no data folder, which does without: the cache only saves time.
func importCache() string {
	if home, err := local.FindHome(); err == nil && home.Create() == nil {
		return home.Path("imports")
	}
	return ""
}

// includePatterns checks the values of --include, and makes them relative to the top of the repository.
func includePatterns(repo string, given []string) (patterns []string, err error) {
	for _, pattern := range given {
		relative := filepath.Clean(strings.TrimPrefix(pattern, repo+"/"))
		if !filepath.IsLocal(relative) || relative == "." || !doublestar.ValidatePattern(relative) {
			return nil, fmt.Errorf("--include %q is not a pattern for files inside the repository, such as .env.test or data/*.csv", pattern)
		}
		patterns = append(patterns, relative)
	}
	return patterns, nil
}

// readRepositoryConfig returns the repository's own file, at ref or in the working tree, or "" if it has none.
func readRepositoryConfig(ctx context.Context, repo, ref string) (string, error) {
	if ref != "" {
		// An unknown ref is the import's to report.
		text, _ := git.User(repo).Feed(ctx, "", "cat-file", "blob", "--end-of-options", ref+":"+config.RepositoryFile)
		return text, nil
	}
	path := filepath.Join(repo, config.RepositoryFile)
	// The server follows no link, so neither does this.
	if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return "", nil
	}
	text, err := os.ReadFile(path)
	return string(text), err
}
