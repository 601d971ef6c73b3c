package workspace

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

func TestFilesOutsideTheGrantsAreOutOfReach(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		outside := writeTree(f, f.TempDir(), tree{"key": "secret"})
		key := filepath.Join(outside, "key")
		before, err := os.Stat(key)
		require.NoError(f, err)
		other := f.open(tree{"theirs": "secret"})
		f.succeeds(other, "echo secret > $HOME/note")
		w := f.open(tree{"link": "-> " + outside, "up": "-> ../../../../../../../../.." + outside})

		for _, path := range []string{key, "link/key", "up/key", "../../../../../../../../.." + key, other.dir + "/home/note", other.base.dir + "/theirs"} {
			for _, script := range []string{"cat %s", "echo x >> %s", "chmod 0 %s", `python3 -c 'import os; os.chmod("%s", 0)'`,
				`python3 -c 'import os; os.chown("%s", -1, os.getgid())'`, "touch -c -d 2001-01-01 %[1]s && cat %[1]s", "ln %s stolen", "mv %s stolen"} {
				assert.NotContains(f, f.fails(w, fmt.Sprintf(script, path)), "secret")
			}
			name, err := w.Rel(path)
			if err != nil {
				assert.ErrorIs(f, err, ErrOutside)
				name = path
			}
			_, err = fs.ReadFile(w.FS(), name)
			assert.Error(f, err, path)
			assert.Error(f, w.WriteFile(f.Context(), name, []byte("x")), path)
		}
		f.fails(w, "echo x > link/new")
		f.fails(w, "ls "+f.m.disk.dir)
		f.fails(w, "echo x > ../new")

		after, err := os.Stat(key)
		require.NoError(f, err)
		assert.Equal(f, "secret", readFile(f.T, key))
		assert.Equal(f, before.Mode(), after.Mode())
		assert.Equal(f, before.ModTime(), after.ModTime())
		assert.NoFileExists(f, filepath.Join(outside, "new"))
		assert.Equal(f, "600 2001", f.succeeds(w, "echo x > own; chmod 600 own; touch -d 2001-02-03 own; cp -p own copy; stat -c '%a %y' copy | cut -c-8"))
	})
}

func TestToolchainsAreLentWithoutTheRestOfTheHome(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		home := writeTree(f, f.TempDir(), tree{
			".cargo/bin/tool": "#!/bin/sh\necho cargo", ".cargo/credentials.toml": "secret",
			"conda/bin/snake": "#!/bin/sh\necho conda", "conda/conda-meta/history": "", "conda/.condarc": "secret",
			".local/bin/app": "-> ../share/pipx/app/bin/app", ".local/share/keyrings/login": "secret",
			".local/share/pipx/app/bin/app": "#!/bin/sh\necho pipx", ".local/share/pipx/app/pyvenv.cfg": "",
			"project/bin/mine": "#!/bin/sh\necho project", "project/.env": "secret", ".ssh/id": "secret", "notes": "secret",
		})
		local := plainHost()
		local.Env["HOME"] = home
		local.Env["PATH"] += strings.ReplaceAll(":~:~/.cargo/bin:~/conda/bin:~/.local/bin:~/project/bin", "~", home)
		w := f.openIn("", &executorv1.Environment{Local: local})

		assert.Equal(f, "cargo\nconda\npipx\nproject", f.succeeds(w, "tool && snake && app && mine"))
		for _, name := range []string{".cargo/credentials.toml", "conda/.condarc", ".local/share/keyrings/login", "project/.env", ".ssh/id", "notes"} {
			assert.NotContains(f, f.fails(w, "cat "+filepath.Join(home, name)), "secret")
		}
		replacement := filepath.Join(writeTree(f, home, tree{"new": "secret"}), "new")
		require.NoError(f, os.Rename(replacement, filepath.Join(home, "conda/.condarc")))
		f.fails(w, "cat "+home+"/conda/.condarc")
		f.fails(w, "echo x >> "+home+"/.cargo/bin/tool")
		f.fails(w, "chmod 0 "+home+"/.cargo/bin/tool")
		for _, call := range []string{"os.open(sys.argv[1], os.O_RDONLY | os.O_TRUNC)", "os.truncate(sys.argv[1], 0)"} {
			f.fails(w, "python3 -c 'import os, sys; "+call+"' "+home+"/.cargo/bin/tool")
		}
		assert.Equal(f, "cargo", f.succeeds(w, "tool"))
	})
}

func TestCommandsInheritNoVariablesAndNoCapabilities(t *testing.T) {
	inEachTier(t, config.Sandbox{Env: map[string]string{"GIVEN": "yes"}}, func(f *fixture) {
		w := f.open(nil)
		for line := range strings.Lines(f.succeeds(w, "env")) {
			name, _, _ := strings.Cut(line, "=")
			if baseEnv[name] == "" {
				assert.Contains(f, append(strings.Fields("GIVEN TMPDIR PWD SHELL XDG_CACHE_HOME GOCACHE npm_config_cache SHLVL _"), sandbox.ToolchainVariables...), name)
			}
		}
		if runtime.GOOS == "linux" {
			assert.Equal(f, "0000000000000000", f.succeeds(w, "grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u"))
			assert.Equal(f, "0 1 2 3", strings.Join(strings.Fields(f.succeeds(w, "ls /proc/self/fd")), " "), "3 is the listing's own")
		}
	})
}

func TestListenersOutsideAreOutOfReach(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		dir, err := os.MkdirTemp("", "s") // A socket's path has to be short.
		require.NoError(f, err)
		defer func() { _ = os.RemoveAll(dir) }()
		reached := make(chan string, 8)
		var scripts []string
		for _, l := range []struct{ network, address, kind string }{
			{"tcp", "127.0.0.1:0", "AF_INET, SOCK_STREAM"}, {"udp", "127.0.0.1:0", "AF_INET, SOCK_DGRAM"},
			{"unix", dir + "/stream", "AF_UNIX, SOCK_STREAM"}, {"unixgram", dir + "/datagram", "AF_UNIX, SOCK_DGRAM"},
			{"unix", "@" + rand.Text(), "AF_UNIX, SOCK_STREAM"},
		} {
			var address net.Addr
			if strings.HasSuffix(l.kind, "STREAM") {
				listener, err := net.Listen(l.network, l.address)
				require.NoError(f, err)
				defer func() { _ = listener.Close() }()
				address = listener.Addr()
				go func() {
					if _, err := listener.Accept(); err == nil {
						reached <- l.network
					}
				}()
			} else {
				conn, err := net.ListenPacket(l.network, l.address)
				require.NoError(f, err)
				defer func() { _ = conn.Close() }()
				address = conn.LocalAddr()
				go func() {
					if _, _, err := conn.ReadFrom(make([]byte, 1)); err == nil {
						reached <- l.network
					}
				}()
			}
			target := fmt.Sprintf("%q", strings.Replace(l.address, "@", "\x00", 1))
			if _, port, err := net.SplitHostPort(address.String()); err == nil {
				target = `("127.0.0.1", ` + port + ")"
			}
			scripts = append(scripts, fmt.Sprintf(`python3 -c 'from socket import *
s = socket(%s); s.connect(%s); s.send(b"x"); s.send(b"x")'`, l.kind, target))
		}

		w := f.open(nil)
		for _, script := range scripts {
			assert.Regexp(f, "PermissionError|ConnectionRefusedError|FileNotFoundError", f.fails(w, script))
		}
		assert.Empty(f, reached)

		// The same scripts do reach the listeners when nothing confines them.
		unconfined := newFixture(f.T, sandbox.None, config.Sandbox{})
		w = unconfined.open(nil)
		for _, script := range scripts {
			unconfined.succeeds(w, script)
			<-reached
		}
	})
}

func TestProcessesOutsideCannotBeSignalledOrInspected(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		bystander := exec.Command("sleep", "600")
		bystander.Env = []string{"KEY=secret"}
		require.NoError(f, bystander.Start())
		defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
		w := f.open(nil)
		for _, pid := range []int{os.Getpid(), bystander.Process.Pid} {
			for _, script := range []string{"kill -0 %d", "kill -CONT %d", "cat /proc/%d/environ", "prlimit --pid %d --core=0"} {
				assert.NotContains(f, f.fails(w, fmt.Sprintf(script, pid)), "secret")
			}
		}
		f.fails(w, "cat /proc/$PPID/environ")
		f.run(w, Command{Script: "for thread in /proc/$PPID/task/*; do kill -KILL ${thread##*/}; done"})
		assert.Equal(f, "143\n124", f.succeeds(w, "sleep 600 & kill $!; wait $!; echo $?; timeout 0.05 sleep 600; echo $?"),
			"the keeper lives, and a command can signal its own")
	})
}

// marker returns a number of seconds to sleep that tells this test's processes from all others.
func marker() string { return fmt.Sprintf("600.%d%d", os.Getpid(), time.Now().UnixNano()) }

func sleeping(t *testing.T, marker string) int {
	table, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	require.NoError(t, err)
	return len(slices.DeleteFunc(strings.Split(string(table), "\n"), func(line string) bool { return line != "sleep "+marker }))
}

// scatter leaves three processes, two of them detached, and prints once they run.
func scatter(marker string) string {
	return strings.ReplaceAll(`sleep M & setsid sleep M & (setsid nohup sleep M >/dev/null 2>&1 &)
until [ $(pgrep -cfx 'sleep M') = 3 ]; do sleep 0.01; done; echo ready`, "M", marker)
}

func TestNoProcessOutlivesItsCall(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w, mark := f.open(nil), marker()
		assert.Equal(f, "ready", f.succeeds(w, scatter(mark)))
		assert.Zero(f, sleeping(f.T, mark))

		ctx, cancel := context.WithCancel(f.Context())
		result, err := w.Run(ctx, Command{Script: scatter(mark) + "; wait", Output: onWrite(func() {
			assert.Equal(f, 3, sleeping(f.T, mark))
			cancel()
		})})
		assert.ErrorIs(f, err, context.Canceled)
		assert.False(f, result.OK())
		assert.Zero(f, sleeping(f.T, mark))

		result, _ = f.run(w, Command{Script: "kill -KILL $$"})
		assert.Equal(f, 137, result.ExitCode)
		assert.Contains(f, result.Note, "SIGKILL")
	})
}

const doomedTierVariable = "WORKSPACE_TEST_DOOMED_TIER"

// beDoomedExecutor runs the script in os.Args[2] in the folder os.Args[1], until the test kills it.
func beDoomedExecutor(tier string) {
	m, err := NewManager(Options{Dir: os.Args[1], Sandbox: config.Sandbox{Tier: tier}, Blobs: func(string) snapshot.Store { return new(snapshot.MemoryStore) }})
	if err == nil {
		var w *Workspace
		w, err = m.Open(context.Background(), Spec{})
		if err == nil {
			_, err = w.Run(context.Background(), Command{Script: os.Args[2], Output: os.Stdout})
		}
	}
	fmt.Println(err)
	os.Exit(1)
}

func TestProcessesAndFilesGoWithAKilledExecutor(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		living := f.open(tree{"a": "1"})
		f.succeeds(living, "true")
		mark := marker()
		executor := exec.Command(os.Args[0], f.m.disk.dir, scatter(mark)+"; wait")
		executor.Env = append(os.Environ(), doomedTierVariable+"="+string(f.tier))
		stdout, err := executor.StdoutPipe()
		require.NoError(f, err)
		require.NoError(f, executor.Start())
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		assert.Equal(f, "ready\n", line)
		assert.Equal(f, 3, sleeping(f.T, mark))
		require.NoError(f, executor.Process.Kill())
		require.Error(f, executor.Wait())
		require.Eventually(f, func() bool { return sleeping(f.T, mark) == 0 }, patience, 10*time.Millisecond)

		managers := func() int {
			entries, err := os.ReadDir(filepath.Join(f.m.disk.dir, "live"))
			require.NoError(f, err)
			return len(entries)
		}
		assert.Equal(f, 2, managers())
		next, err := NewManager(f.m.options)
		require.NoError(f, err)
		require.NoError(f, next.Close())
		assert.Equal(f, 1, managers())
		assert.Equal(f, "1", f.succeeds(living, "cat a"))
	})
}

func TestReadOnlyCommandChangesNothing(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(tree{"a": "1"})
		var readers sync.WaitGroup
		for _, script := range []string{"echo 2 > a", "chmod 0 a", "rm a"} {
			readers.Go(func() {
				result, output := f.run(w, Command{Script: "cat a > $TMPDIR/$$$RANDOM && echo read && " + script, ReadOnly: true})
				assert.Equal(f, 1, result.ExitCode, output)
				assert.Contains(f, output, "read\n")
			})
		}
		readers.Wait()
		f.succeeds(w, "echo 2 > b")
		assert.Equal(f, []string{"b"}, f.capture(w).Changed)
	})
}

func TestHogsEndAtTheirLimitWhileANeighbourWorks(t *testing.T) {
	limits := config.Sandbox{CPU: time.Second, MemoryMB: 64, Processes: 20, OutputMB: 1, WorkspaceMB: 8}
	inEachTier(t, limits, func(f *fixture) {
		neighbour := f.open(nil)
		for _, hog := range []struct {
			limit sandbox.Limit
			cmd   Command
		}{
			{sandbox.LimitTime, Command{Script: "trap 'exit 0' TERM; sleep 600", Timeout: 50 * time.Millisecond}},
			{sandbox.LimitCPU, Command{Script: "while ((SECONDS < 120)); do :; done"}},
			{sandbox.LimitMemory, Command{Script: `python3 -c 'import time; x = b"x" * (96 << 20); time.sleep(120)'`}},
			{sandbox.LimitProcesses, Command{Script: "for i in {1..30}; do sleep 120 & done; wait"}},
			{sandbox.LimitOutput, Command{Script: "head -c 3000000 /dev/zero"}},
			{sandbox.LimitDisk, Command{Script: "head -c 12000000 /dev/zero > big"}},
			{sandbox.LimitDisk, Command{Script: "for i in 1 2 3; do head -c 4000000 /dev/zero > $TMPDIR/$i; done; sleep 120"}},
		} {
			var work sync.WaitGroup
			work.Go(func() { assert.Equal(f, "fine", f.succeeds(neighbour, "echo fine")) })
			w := f.open(nil)
			result, output := f.run(w, hog.cmd)
			assert.Equal(f, hog.limit, result.Limit, hog.cmd.Script)
			assert.False(f, result.OK())
			assert.Contains(f, result.Note, "The command was killed because it")
			assert.LessOrEqual(f, len(output), 1<<20)
			f.succeeds(w, "true")
			work.Wait()
		}

		w := f.open(nil)
		f.succeeds(w, "truncate -s 5M a b")
		_, err := w.Capture(f.Context())
		require.ErrorIs(f, err, ErrTooLarge)
		require.NoError(f, w.Reset(f.Context(), w.Snapshot()))
		assert.Empty(f, f.succeeds(w, "ls"))
	})
}

func TestCommandsAreRefusedWithoutASandbox(t *testing.T) {
	foreign := map[string]string{"linux": "seatbelt", "darwin": "landlock"}[runtime.GOOS]
	m, err := NewManager(Options{Dir: t.TempDir(), Sandbox: config.Sandbox{Tier: foreign}, Blobs: func(string) snapshot.Store { return new(snapshot.MemoryStore) }})
	require.NoError(t, err)
	defer func() { require.NoError(t, m.Close()) }()
	w, err := m.Open(t.Context(), Spec{})
	require.NoError(t, err)
	require.NoError(t, w.WriteFile(t.Context(), "a", nil))
	_, err = w.Run(t.Context(), Command{Script: "true"})
	var refusal *sandbox.UnavailableError
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, refusal.Reason, "sandbox.tier")
}
