package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/services/checkpoint"
)

// onBackupFile finishes a command that works on the database itself, and takes a file.
func onBackupFile(command *cobra.Command, action func(ctx context.Context, home local.Home, path string) error) *cobra.Command {
	onHome(command, func(ctx context.Context, home local.Home) error { return action(ctx, home, command.Flags().Arg(0)) })
	command.Args = cobra.ExactArgs(1)
	return command
}

func backupCommand(a *app) *cobra.Command {
	return onBackupFile(&cobra.Command{
		Use:   "backup FILE",
		Short: "Write every task, file and token to one file",
		Long: `Write every task, file and token to one file, as they are at one moment. Tasks can go on meanwhile.
It reads the database of PI_HARNESS_DATABASE_URL, or else the data folder's. Your configuration and admin token are not in it.`,
	}, func(ctx context.Context, home local.Home, path string) error {
		if err := checkBackupSource(home); err != nil {
			return err
		}
		var contents checkpoint.Contents
		err := home.WithDatabase(ctx, func(databaseURL string) (err error) {
			contents, err = checkpoint.Backup(ctx, databaseURL, os.Getenv(checkpoint.BucketVariable), path)
			return err
		})
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		return a.answer(contents, func() {
			a.out.Printf("Backed up %s to %s. It holds source code and conversations, unencrypted.\n", render.Plural(contents.Tasks, "task"), path)
		})
	})
}

// checkBackupSource refuses to back up anything but the tasks that the other commands show.
func checkBackupSource(home local.Home) error {
	if local.OwnDatabase() != "" {
		return nil
	}
	running, err := home.Running()
	if remote := remoteAddress(); remote != "" && (err != nil || strings.TrimPrefix(remote, "http://") != running.Address) {
		return usagef("a backup reads the database, and cannot go through the server at %s: set %s, or unset %s to back up %s",
			remote, local.DatabaseVariable, local.ServerVariable, home)
	}
	if !home.HasDatabase() {
		return usagef("%s has no database: set %s to the data folder, or %s", home, local.HomeVariable, local.DatabaseVariable)
	}
	return nil
}

func restoreCommand(a *app) *cobra.Command {
	return onBackupFile(&cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into a new data folder or an empty database",
		Long: `Load a backup into the empty database of PI_HARNESS_DATABASE_URL, or else into the data folder, which must have no tasks.
Unfinished tasks go on when a server next starts, and ask before each external call, since they may have made it after the backup.`,
	}, func(ctx context.Context, home local.Home, path string) error {
		if err := checkpoint.CheckBackup(path); err != nil {
			return exitWith(exitUsage, err)
		}
		var contents checkpoint.Contents
		err := home.WithDatabase(ctx, func(databaseURL string) (err error) {
			contents, err = checkpoint.Restore(ctx, databaseURL, path)
			return err
		})
		if errors.Is(err, checkpoint.ErrNotEmpty) {
			return fmt.Errorf("%w: set %s to a new folder, or %s to an empty database", err, local.HomeVariable, local.DatabaseVariable)
		} else if err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
		return a.answer(contents, func() {
			a.out.Printf("Restored %s from %s. Tokens that were revoked since then work again: see `pi-harness token list`.\n",
				render.Plural(contents.Tasks, "task"), contents.Taken.Local().Format(time.DateTime))
			if contents.Unfinished > 0 {
				a.out.Printf("%d had not ended, and will go on when a server starts, asking before each external call.\n", contents.Unfinished)
			}
		})
	})
}
