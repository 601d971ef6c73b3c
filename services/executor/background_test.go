package executor_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

func TestABackgroundCommandLastsUntilItIsStoppedOrReported(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"page": "hello"})
	const server = "python3 -u -m http.server 8123 --bind 127.0.0.1"
	fetch := args{"command": `curl -sS --noproxy '*' --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:8123/page 2>/dev/null`}
	probe := args{"command": `curl -s --noproxy '*' http://127.0.0.1:8123/page`}

	started := s.ok("bash", args{"command": server, "run_in_background": true})
	require.Equal(t, "hello", s.ok("bash", fetch))
	_, log, _ := strings.Cut(strings.TrimSuffix(started, "]"), "goes to ")
	r.eventually(func() bool { return strings.Contains(s.ok("read", args{"path": log}), "GET /page") })
	require.Contains(t, s.ok("bash", args{"command": server, "background": "stop"}), "Stopped.")
	require.NotContains(t, s.fails("bash", probe), "background")

	s.ok("bash", args{"command": "until [ -e quit ]; do sleep 0.05; done; exit 3", "background": "start"})
	r.eventually(func() bool {
		return strings.Contains(s.ok("bash", args{"command": "touch quit"}), "exited with code 3")
	})
	require.Empty(t, s.background)

	s.ok("bash", args{"command": server, "background": "start"})
	s.ok("bash", fetch)
	known := s.background
	s.background = nil // as when the result that told of it was lost in a crash
	s.fails("bash", probe)

	s.on, s.background = r.executor(), known
	require.Contains(t, s.fails("bash", probe), "was lost in an interruption")
	require.Empty(t, s.background)
}

func TestARunningCommandsOutputCanBeWatched(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"key": madeUpToken("a") + "\n"})
	req := s.request("bash", args{"command": `cat key; printf 'get 1%%\rget 2%%\r'; sleep 600`})
	answered := s.begin(t.Context(), req)
	var output string
	r.eventually(func() bool {
		peeked, _ := s.on.Peek(t.Context(), &executorv1.PeekRequest{Caller: s.caller(), CallId: req.CallId})
		output = peeked.GetOutput()
		return strings.HasSuffix(output, "2%")
	})
	require.Regexp(t, `^\[secret:\w+\]\nget 2%$`, output)
	_, err := s.on.Release(t.Context(), &executorv1.ReleaseRequest{Caller: s.caller()})
	require.NoError(t, err)
	receive(t, answered)
}
