package chaos

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// These take a protection out of a world's own database, to show that the checker notices.

func (w *world) database() *pgx.Conn {
	conn, err := pgx.Connect(w.Context(), w.Postgres.URL)
	require.NoError(w, err)
	w.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// breakFencing lets an owner from an earlier epoch append.
func (w *world) breakFencing() {
	const fence = "(owner IS NULL) IS FALSE\n            AND epoch = p_epochs[n] AND number = p_numbers[n] - 1 AND (next_index = p_indexes[n] OR p_counts[n] = 0)"
	database := w.database()
	var definition string
	require.NoError(w, database.QueryRow(w.Context(), `SELECT pg_get_functiondef('append_events'::regproc)`).Scan(&definition))
	require.Contains(w, definition, fence)
	_, err := database.Exec(w.Context(), strings.Replace(definition, fence, "(epoch > p_epochs[n] OR "+fence+")", 1))
	require.NoError(w, err)
}

// breakDedup makes the ledger forget each claim at once.
func (w *world) breakDedup() {
	_, err := w.database().Exec(w.Context(), `
		CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER forget BEFORE INSERT ON calls FOR EACH ROW WHEN (NOT NEW.finished) EXECUTE FUNCTION forget()`)
	require.NoError(w, err)
}
