package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/internal/platform/service"
)

func credentialsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "credentials FOLDER",
		Short: "Make the credentials with which separately run services know each other",
		Long: `Make a credential for each of the four services, in a new folder. Give each service the text of its own file as
PI_HARNESS_CREDENTIAL. A credential works only with those that were made with it. "pi-harness serve" needs none.`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			folder := args[0]
			credentials, err := service.NewCredentials()
			if err != nil {
				return err
			}
			if err := os.Mkdir(folder, 0o700); errors.Is(err, fs.ErrExist) {
				return usagef("%s exists, and may hold credentials that are in use: name a new folder", folder)
			} else if err != nil {
				return err
			}
			// The folder may well be inside a checkout.
			credentials[".gitignore"] = "*"
			for name, text := range credentials {
				if err := os.WriteFile(filepath.Join(folder, name), []byte(text+"\n"), 0o600); err != nil {
					return errors.Join(fmt.Errorf("write the credentials: %w", err), os.RemoveAll(folder))
				}
			}
			return a.answer(map[string]string{"folder": folder}, func() {
				a.out.Printf("Wrote the credentials to %s. Give each service only its own file, as %s.\n", folder, service.CredentialVariable)
			})
		},
	}
}
