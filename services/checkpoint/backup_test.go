package checkpoint_test

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/postgres/postgrestest"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
)

func TestABackupOfALiveDatabaseRestoresAndAsksBeforeExternalCalls(t *testing.T) {
	r := newRig(t)
	storeSample(r)
	backup, restoredURL := filepath.Join(t.TempDir(), "backup"), postgrestest.URL(t)
	contents := must(checkpoint.Backup(r.ctx, r.DatabaseURL, "", backup))
	assert.Equal(t, []int64{3, 2}, []int64{contents.Tasks, contents.Unfinished})
	assert.Equal(t, os.FileMode(0o600), must(os.Stat(backup)).Mode())

	archive := must(zip.OpenReader(backup))
	defer func() { _ = archive.Close() }()
	rows, _ := r.sql().Query(r.ctx, `SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'schema_versions'`)
	for _, table := range must(pgx.CollectRows(rows, pgx.RowTo[string])) {
		_, err := archive.Open(table)
		assert.NoError(t, err, "the backup lacks a table")
	}

	must(checkpoint.Restore(r.ctx, restoredURL, backup))
	restored := checkSample(t, restoredURL)
	restored.fork("later", "t", 1)
	for _, task := range []string{"f", "later"} {
		l := restored.claim(pipelineOf(task))
		claim := &checkpointv1.ClaimCallRequest{CallId: task, Stream: l.stream, Epoch: l.Epoch, Incarnation: restored.process.Incarnation(), Fingerprint: []byte(task)}
		answer := must(restored.Client.Ledger.ClaimCall(r.ctx, claim))
		assert.Equal(t, checkpointv1.CallState_CALL_STATE_NEEDS_APPROVAL, answer.State)
		assert.Equal(t, checkpointv1.Doubt_DOUBT_RESTORED, answer.Earlier.GetDoubt())
		claim.Approved = true
		assert.Equal(t, checkpointv1.CallState_CALL_STATE_CLAIMED, must(restored.Client.Ledger.ClaimCall(r.ctx, claim)).State)
	}
	assert.Equal(t, checkpointv1.CallState_CALL_STATE_CLAIMED, restored.claim(pipelineOf("newer")).claimCall("n", restored.process.Incarnation(), nil).State)
}

func TestABackupFromBeforeAnUpgradeRestores(t *testing.T) {
	t.Parallel()
	old, restored, backup := postgrestest.URL(t), postgrestest.URL(t), filepath.Join(t.TempDir(), "backup")
	runClientProgram(t, "psql", "--no-psqlrc", "--single-transaction", "--set", "ON_ERROR_STOP=1", "--file", "testdata/schema-002.sql", old)
	must(checkpoint.Backup(t.Context(), old, "", backup))
	assert.Equal(t, "2\n", string(runClientProgram(t, "psql", "--no-psqlrc", "-Atc", "SELECT max(version) FROM schema_versions", old)))
	must(checkpoint.Restore(t.Context(), restored, backup))
	checkSample(t, restored)
}

func TestABackupOrARestoreThatCannotBeWholeChangesNothing(t *testing.T) {
	r := newRig(t)
	storeSample(r)
	dir, empty := t.TempDir(), postgrestest.URL(t)
	backup, other := filepath.Join(dir, "backup"), filepath.Join(dir, "other")
	must(checkpoint.Backup(r.ctx, r.DatabaseURL, "", backup))
	whole := must(os.ReadFile(backup))

	_, err := checkpoint.Backup(r.ctx, empty, "", backup)
	assert.ErrorContains(t, err, "never been used")
	assert.Equal(t, whole, must(os.ReadFile(backup)))
	require.NoError(t, os.WriteFile(other, []byte("a year of notes"), 0o600))
	_, err = checkpoint.Backup(r.ctx, r.DatabaseURL, "", other)
	assert.ErrorContains(t, err, "is not a backup")
	assert.Len(t, must(os.ReadDir(dir)), 2)

	require.Contains(t, string(whole), "steer")
	for want, damaged := range map[string][]byte{
		"not a whole file": whole[:len(whole)-100],
		"checksum":         bytes.Replace(whole, []byte("steer"), []byte("stear"), 1),
	} {
		require.NoError(t, os.WriteFile(other, damaged, 0o600))
		_, err = checkpoint.Restore(r.ctx, empty, other)
		assert.ErrorContains(t, err, want)
	}
	_, err = checkpoint.Restore(r.ctx, r.DatabaseURL, backup)
	assert.ErrorContains(t, err, "stop it first")

	must(checkpoint.Restore(r.ctx, empty, backup))
	_, err = checkpoint.Restore(r.ctx, empty, backup)
	assert.ErrorIs(t, err, checkpoint.ErrNotEmpty)
}
