package cli

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/contract"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func validateCommand(a *app) *cobra.Command {
	var configFlag, repo string
	command := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check the operator's file, its contracts and the repository's file",
		Long:  "Check the operator's file, its contracts and the current repository's file. It needs no key and no server.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 && configFlag != "" {
				return usagef("name the file once: as an argument or with --config")
			} else if len(args) == 1 {
				configFlag = args[0]
			}
			harness, files, err := validate(command.Context(), configFlag, repo)
			if err != nil {
				return exitWith(exitUsage, err)
			}
			models, pipelines := slices.Sorted(maps.Keys(harness.Models)), slices.Sorted(maps.Keys(harness.Pipelines))
			return a.answer(map[string]any{"valid": true, "files": files, "models": models, "pipelines": pipelines}, func() {
				for _, file := range files {
					a.out.Printf("%s %s is valid\n", render.Mark(true), file)
				}
				if len(files) == 0 {
					a.out.Printf("There is no configuration file, so the defaults apply. `pi-harness init` writes one.\n")
				}
				render.Field(a.out, "Models", render.Some(models))
				render.Field(a.out, "Pipelines", render.Some(pipelines))
			})
		},
	}
	addConfigFlag(command.Flags(), &configFlag)
	command.Flags().StringVar(&repo, "repo", "", "the repository's `DIR` (default: the current one, if it is one)")
	return command
}

// validate returns the configuration that a task in the repository would have, and the files that it checked.
func validate(ctx context.Context, configFlag, repoFlag string) (*config.Config, []string, error) {
	home, err := local.FindHome()
	if err != nil {
		return nil, nil, err
	}
	path, err := home.ResolveConfig(configFlag)
	if err != nil {
		return nil, nil, err
	}
	harness, _, err := home.LoadConfig(path)
	if err != nil {
		return nil, nil, err
	}
	files := []string{}
	if path != "" {
		files = append(files, path)
	}
	if _, err := contract.Load(filepath.Join(harness.Dir, "contracts")); err != nil {
		return nil, nil, err
	}
	repo, err := repositoryRoot(ctx, repoFlag)
	if err != nil && repoFlag == "" {
		return harness, files, nil
	} else if err != nil {
		return nil, nil, err
	}
	text, err := readRepositoryConfig(ctx, repo, "")
	if err != nil || text == "" {
		return harness, files, err
	}
	if err := harness.CheckRequest(&harnessv1.TaskSpec{Goal: "validate"}, text); err != nil {
		return nil, nil, err
	}
	harness, err = harness.InRepository(text)
	return harness, append(files, filepath.Join(repo, config.RepositoryFile)), err
}
