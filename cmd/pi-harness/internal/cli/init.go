package cli

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/core/config"
)

var (
	//go:embed templates/operator.yaml
	operatorTemplate string
	//go:embed templates/repository.yaml
	repositoryTemplate string
)

func initCommand(a *app) *cobra.Command {
	var configFlag, repo string
	command := onHome(&cobra.Command{
		Use:   "init",
		Short: "Write a commented harness.yaml to start from",
		Long:  "Write a commented harness.yaml in the data folder, or with --repo a repository's own. A file that is there is never replaced.",
	}, func(ctx context.Context, home local.Home) (err error) {
		path, text := cmp.Or(configFlag, home.ConfigPath()), operatorTemplate
		if repo != "" {
			repo, err = repositoryRoot(ctx, repo)
			path, text = filepath.Join(repo, config.RepositoryFile), repositoryTemplate
		} else if configFlag == "" {
			err = home.Create()
		}
		if err == nil {
			err = createFile(path, text)
		}
		if err != nil {
			return err
		}
		return a.answer(map[string]string{"path": path}, func() {
			a.out.Printf("Wrote %s. Edit it, then check it with `pi-harness doctor`.\n", path)
		})
	})
	addConfigFlag(command.Flags(), &configFlag)
	command.Flags().StringVar(&repo, "repo", "", "write "+config.RepositoryFile+" in the repository at `DIR` instead")
	command.MarkFlagsMutuallyExclusive("config", "repo")
	return command
}

// createFile refuses to replace a file.
func createFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%s is there already: edit it, or move it away first", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
