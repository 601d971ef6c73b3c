package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/piharness/pi-harness/internal/platform/postgres"
)

// DatabaseVariable names a database to use in place of the one in the data folder.
const DatabaseVariable = "PI_HARNESS_DATABASE_URL"

// OwnDatabase returns the database that the environment names, or "" when the data folder's is meant.
func OwnDatabase() string { return strings.TrimSpace(os.Getenv(DatabaseVariable)) }

// HasDatabase reports whether a database has been made in the folder.
func (h Home) HasDatabase() bool {
	_, err := os.Stat(h.Path("postgres/data"))
	return err == nil
}

// checkSameDatabase keeps a shell that lacks the variable from being shown another database, with none of the user's tasks.
func (h Home) checkSameDatabase() error {
	if OwnDatabase() == "" && h.last().Settings.Variables[DatabaseVariable] != "" {
		return ConfigError{fmt.Errorf("the server of %s keeps its tasks in the database of %s, which this shell lacks: set it, "+
			"or run `pi-harness serve` once without it to go back to the folder's own", h, DatabaseVariable)}
	}
	return nil
}

// WithDatabase calls use with the address of the database that a server on this folder would have. It starts no server,
// so no task runs and no schema is upgraded. If the folder's Postgres is stopped, it runs for as long as use does.
func (h Home) WithDatabase(ctx context.Context, use func(databaseURL string) error) error {
	if own := OwnDatabase(); own != "" {
		return use(own)
	}
	if err := h.checkSameDatabase(); err != nil {
		return err
	}
	release, err := h.lockStarting(ctx)
	if err != nil {
		return err
	}
	if _, err := h.Running(); err == nil {
		release()
		address, err := os.ReadFile(h.Path("postgres/url"))
		if err != nil {
			return err
		}
		return use(strings.TrimSpace(string(address)))
	}
	defer release()
	database, err := postgres.Start(ctx, h.Path("postgres"))
	if err != nil {
		return err
	}
	return errors.Join(use(database.URL), database.Stop())
}
