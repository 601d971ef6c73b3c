package hostcmd

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const scriptVariable = "HOSTCMD_TEST_SCRIPT"

// With a script, this program stands for an executor. It lends the script its output, and says "started" once it runs.
func TestMain(m *testing.M) {
	script := os.Getenv(scriptVariable)
	if script == "" {
		os.Exit(m.Run())
	}
	cmd := New(context.Background(), "", nil, "/bin/sh", "-c", script)
	cmd.Stdout = os.Stdout
	wait, err := Start(cmd)
	if err != nil {
		panic(err)
	}
	_, _ = os.Stdout.WriteString("started\n")
	_ = wait()
	_ = os.Stdout.Close()
	time.Sleep(time.Hour)
}

func TestNothingOutlivesItsCommandOrTheExecutor(t *testing.T) {
	for script, kill := range map[string]bool{"sleep 120 & echo forked; wait": true, "sleep 120 & echo forked": false} {
		output, theirs, err := os.Pipe()
		require.NoError(t, err)
		defer func() { _ = output.Close() }()
		executor := exec.Command(os.Args[0])
		executor.Env, executor.Stdout = append(os.Environ(), scriptVariable+"="+script), theirs
		require.NoError(t, executor.Start())
		defer func() { _, _ = executor.Process.Kill(), executor.Wait() }()
		require.NoError(t, theirs.Close())
		require.NoError(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
		lines := bufio.NewScanner(output)
		for range []string{"started", "forked"} {
			require.True(t, lines.Scan())
		}
		if kill {
			require.NoError(t, executor.Process.Kill())
		}
		_, err = io.ReadAll(output)
		require.NoError(t, err, "the output ends with the last process that holds it")
	}
}
