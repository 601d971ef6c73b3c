package clients

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// runCI returns the exit status of `run --ci`, and a reader of the files that it wrote.
func runCI(t *testing.T, goal string, flags ...string) (status int, read func(string) string, dir string) {
	t.Parallel()
	dir = t.TempDir()
	args := append([]string{"run", goal, "--ci", "--pipeline", "solo", "--output", dir}, flags...)
	cmd := command(t, repository(t, "echo start > log"), shared.CLIEnv(), filepath.Join(bin, "pi-harness"), args...)
	_ = cmd.Run() // The status says how it went.
	return cmd.ProcessState.ExitCode(), func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return string(text)
	}, dir
}

func TestCIWritesThePatchASummaryAndTheJournal(t *testing.T) {
	status, read, _ := runCI(t, "Tell @someone.\n$ echo more >> log", "--accept", "grep -q more log")
	require.Zero(t, status)
	require.Contains(t, read("result.patch"), "\n+more\n")
	require.Regexp(t, "(?s)```.*Tell @someone.*```.*grep -q more log", read("summary.md"))
	require.Regexp(t, `^\{"seq":"1","type":"task.submit".*\n(?s:.*)"type":"task.end".*\n$`, read("journal.jsonl"))
}

func TestCIRefusesATaskWithNoCheckBeforeAnyModelCall(t *testing.T) {
	status, read, dir := runCI(t, "Run this.\n$ echo more >> log")
	require.Equal(t, 2, status)
	require.NotContains(t, read("journal.jsonl"), `"type":"model.reply"`)
	require.NoFileExists(t, filepath.Join(dir, "result.patch"))
}

func TestCIDeliversNothingOnASuiteThatRunsNoTest(t *testing.T) {
	status, read, dir := runCI(t, "Run this.\n$ echo more >> log", "--suite", "echo '# tests 0'")
	require.Equal(t, 1, status)
	require.Contains(t, read("task.json"), "runs no test")
	require.NoFileExists(t, filepath.Join(dir, "result.patch"))
}

func TestTheCIDeadlineCountsTimeSpentWaiting(t *testing.T) {
	status, read, dir := runCI(t, "Run these.\n$ echo more >> log\n$ echo ask-first", "--accept", "true", "--deadline", "15s")
	require.Equal(t, 1, status)
	var task harnessv1.Task
	require.NoError(t, protojson.Unmarshal([]byte(read("task.json")), &task))
	require.Equal(t, "deadline", task.GetFailure().GetReason())
	require.Contains(t, read("journal.jsonl"), "WAIT_KIND_APPROVAL")
	require.Contains(t, read("unverified.patch"), "\n+more\n")
	require.NoFileExists(t, filepath.Join(dir, "result.patch"))
}
