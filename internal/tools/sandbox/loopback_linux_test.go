package sandbox

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

//go:embed testdata/programs.py
var programs string

func inLinuxTiers(t *testing.T, test func(*testing.T, Tier)) {
	t.Parallel()
	for _, tier := range platformTiers {
		if testsTier(tier) {
			t.Run(string(tier), func(t *testing.T) { test(t, tier) })
		}
	}
}

func startBox(t *testing.T, tier Tier) *Box {
	dir, err := os.MkdirTemp("", "box") // A socket's path has to be short.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	box, err := Start(t.Context(), Spec{Tier: tier, Dir: dir, View: SystemView(), Mounts: []Mount{{Source: dir, Target: dir}}, SharedMemory: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(box.Close)
	return box
}

func python(box *Box, program string) Command {
	return Command{Args: []string{"/usr/bin/env", "python3", "-c", program}, Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin", "TMPDIR=" + box.spec.Dir}, Timeout: 2 * time.Minute}
}

func runPython(t *testing.T, box *Box, program string) string {
	t.Helper()
	var output bytes.Buffer
	cmd := python(box, program)
	cmd.Output = &output
	result, err := box.Run(t.Context(), cmd)
	require.NoError(t, err)
	require.True(t, result.OK(), "%s\n%s", result.Note, &output)
	return strings.TrimSpace(output.String())
}

// The Namespaces tier has the kernel's own loopback, so it shows that what the programs expect is right.
func TestOrdinaryProgramsFindALoopbackSharedMemoryAndTerminals(t *testing.T) {
	inLinuxTiers(t, func(t *testing.T, tier Tier) {
		assert.Regexp(t, `Ran \d\d tests.*\s+OK$`, runPython(t, startBox(t, tier), programs))
	})
}

func TestOrdinaryProgramsWorkOnTheFirstVersionOfLandlock(t *testing.T) {
	defer func(env []string) { keeperEnv = env }(keeperEnv)
	keeperEnv = append([]string{landlockVariable + "=1"}, keeperEnv...)
	assert.Regexp(t, `Ran \d\d tests.*\s+OK$`, runPython(t, startBox(t, Landlock), programs))
}

func TestDatagramsAndConnectionsStayInTheBox(t *testing.T) {
	inLinuxTiers(t, func(t *testing.T, tier Tier) {
		stream, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = stream.Close() }()
		datagrams, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = datagrams.Close() }()

		output := runPython(t, startBox(t, tier), fmt.Sprintf(`
import errno, os
from socket import *
tcp, udp = ("127.0.0.1", %d), ("127.0.0.1", %d)
assert socket().connect_ex(tcp) == errno.ECONNREFUSED
assert socket(AF_INET6).connect_ex(("::ffff:127.0.0.1", tcp[1])) == errno.ECONNREFUSED
u = socket(AF_INET, SOCK_DGRAM)
moved = socket(fileno=os.dup2(u.fileno(), 100))
for send in [lambda: socket().sendto(b"x", MSG_FASTOPEN, tcp), lambda: u.sendto(b"x", udp), lambda: u.sendmsg([b"x"], [], 0, udp),
             lambda: moved.sendto(b"x", udp), lambda: moved.sendmsg([b"x"], [], MSG_MORE, udp), lambda: moved.sendmsg([b"x"], [], 0, udp)]:
    try: send()
    except OSError: pass

# The host's use of a port does not keep the Box from it.
server = create_server(tcp)
create_connection(tcp).send(b"own")
own = socket(AF_INET, SOCK_DGRAM)
own.bind(udp)
u.sendto(b"own", udp)
print(server.accept()[0].recv(9), own.recv(9))
server.close()
assert socket().connect_ex(tcp) == errno.ECONNREFUSED`, stream.Addr().(*net.TCPAddr).Port, datagrams.LocalAddr().(*net.UDPAddr).Port))
		assert.Equal(t, "b'own' b'own'", output)

		// Whatever had got through would be ahead of these.
		for network, address := range map[string]net.Addr{"tcp": stream.Addr(), "udp": datagrams.LocalAddr()} {
			conn, err := net.Dial(network, address.String())
			require.NoError(t, err)
			_, err = conn.Write([]byte("host"))
			require.NoError(t, err)
			require.NoError(t, conn.Close())
		}
		first, err := stream.Accept()
		require.NoError(t, err)
		text, _ := io.ReadAll(first)
		assert.Equal(t, "host", string(text))
		n, _, err := datagrams.ReadFrom(text)
		require.NoError(t, err)
		assert.Equal(t, "host", string(text[:n]))
	})
}

func TestSharedNetworkReachesTheHostsServers(t *testing.T) {
	t.Parallel()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = server.Close() }()
	box, err := Start(t.Context(), Spec{Tier: Landlock, Dir: "/", View: SystemView(), SharedNetwork: true})
	require.NoError(t, err)
	defer box.Close()
	own, err := box.Listen()
	require.NoError(t, err)
	defer func() { _ = own.Close() }()
	for _, listener := range []net.Listener{server, own} {
		connect := fmt.Sprintf("import socket; print(socket.socket().connect_ex(('127.0.0.1', %d)))", listener.Addr().(*net.TCPAddr).Port)
		assert.Equal(t, "0", runPython(t, box, connect))
	}
}

func TestTheOwnersListenerIsReachedFromItsBoxAlone(t *testing.T) {
	inLinuxTiers(t, func(t *testing.T, tier Tier) {
		box, other := startBox(t, tier), startBox(t, tier)
		for _, port := range []int{0, 4873} {
			listener, err := box.ListenAt(port)
			require.NoError(t, err)
			if port != 0 {
				assert.Equal(t, "127.0.0.1:4873", listener.Addr().String())
			}
			// The many sockets make the keeper look for unused ports.
			connect := fmt.Sprintf("from socket import *\nfor _ in range(600): socket().close()\nprint(socket().connect_ex(('127.0.0.1', %d)))", listener.Addr().(*net.TCPAddr).Port)
			refused := strconv.Itoa(int(unix.ECONNREFUSED))
			assert.Equal(t, "0", runPython(t, box, connect))
			assert.Equal(t, refused, runPython(t, other, connect))
			require.NoError(t, listener.Close())
			assert.Equal(t, refused, runPython(t, box, connect))
		}
	})
}

func TestSharedMemoryAndTerminalsOutsideAreOutOfReach(t *testing.T) {
	inLinuxTiers(t, func(t *testing.T, tier Tier) {
		file, err := os.CreateTemp("/dev/shm", "outside")
		require.NoError(t, err)
		defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
		segment, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600)
		require.NoError(t, err)
		defer func() { _, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) }()
		master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
		require.NoError(t, err)
		defer closeAll(master)
		require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
		terminal, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
		require.NoError(t, err)

		box := startBox(t, tier)
		made, err := strconv.Atoi(runPython(t, box, fmt.Sprintf(`
import ctypes, os
for path in [%q, "/dev/pts/%d"]:
    for use in [lambda: os.open(path, os.O_RDWR | os.O_NOCTTY), lambda: os.open(path, os.O_RDONLY), lambda: os.unlink(path)]:
        try: use()
        except OSError: continue
        raise SystemExit("reached " + path)
libc = ctypes.CDLL(None)
assert libc.shmat(%d, None, 0) == -1
print(libc.shmget(0, 12345, 0o600))`, file.Name(), terminal, segment)))
		require.NoError(t, err)
		box.Close()
		var left unix.SysvShmDesc
		_, _ = unix.SysvShmCtl(made, unix.IPC_STAT, &left)
		assert.NotEqualValues(t, 12345, left.Segsz, "the Box's segment outlived it")
	})
}
