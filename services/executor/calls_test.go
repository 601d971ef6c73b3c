package executor_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
)

// onDisk finds a file that a running command has made, or returns "".
func (e *replica) onDisk(name string) (found string) {
	_ = filepath.WalkDir(e.dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == name {
			found = path
		}
		return nil
	})
	return found
}

func (s *session) again(req *executorv1.CallRequest) *executorv1.CallRequest {
	req = proto.CloneOf(req)
	req.Caller = s.caller()
	return req
}

func TestACallOutlivesItsRequestAndANewOwnerJoinsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), nil)
	req := s.request("bash", args{"command": "echo $RANDOM$RANDOM > started; sleep 1; echo x >> f; cat started"})
	ctx, hangUp := context.WithCancel(t.Context())
	first := s.begin(ctx, req)
	var started []byte
	r.eventually(func() bool {
		started, _ = os.ReadFile(s.on.onDisk("started"))
		return len(started) > 0
	})
	hangUp()
	receive(t, first)

	s.takeOver()
	require.Equal(t, string(started), s.send(s.again(req)).GetResult().Output)
	require.Equal(t, string(started), s.send(s.again(req)).GetResult().Output)
	require.Equal(t, "x\n", s.stored("f"))

	_, err := s.on.Call(t.Context(), req)
	require.Equal(t, codes.Aborted, status.Code(err))
}

func TestAnUnknownCallAtANewerEpochStopsTheOldOneAndUndoesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"f": "start\n"})
	old := s.begin(t.Context(), s.request("bash", args{"command": "echo x >> f; touch started; sleep 600"}))
	r.eventually(func() bool { return s.on.onDisk("started") != "" })
	s.takeOver()
	require.Equal(t, "start\n", s.ok("read", args{"path": "f"}))
	require.Equal(t, "f", s.ok("ls", args{}))
	require.Equal(t, codes.Aborted, status.Code(receive(t, old).err))
}

func TestFilesAlwaysEqualTheRequestsSnapshot(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"f": "0\n"})
	start := s.snapshot
	s.ok("bash", args{"command": "echo 1 >> f"})
	one := s.snapshot

	s.snapshot = start
	require.Equal(t, "0\n", s.ok("read", args{"path": "f"}), "after going back")

	s.snapshot, s.on = one, r.executor()
	require.Equal(t, "0\n1\n", s.ok("read", args{"path": "f"}), "on another executor")

	require.NoError(t, os.Rename(s.on.dir, filepath.Join(t.TempDir(), "wiped")))
	require.Equal(t, "0\n1\n", s.ok("read", args{"path": "f"}), "after the disk is wiped")
	s.ok("bash", args{"command": "echo 2 >> f"})
	require.Equal(t, "0\n1\n2\n", s.stored("f"))

	var reads []<-chan answer
	s.snapshot = one
	for range 16 {
		reads = append(reads, s.begin(t.Context(), s.request("read", args{"path": "f"})))
	}
	for _, read := range reads {
		require.Equal(t, "0\n1\n", receive(t, read).GetResult().GetOutput())
	}
}

func TestReleaseStopsCallsAndTheSameEpochCanGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"f": "kept"})
	req := s.request("bash", args{"command": "touch started; sleep 600"})
	running := s.begin(t.Context(), req)
	r.eventually(func() bool { return s.on.onDisk("started") != "" })
	_, err := s.on.Release(t.Context(), &executorv1.ReleaseRequest{Caller: s.caller()})
	require.NoError(t, err)
	require.Error(t, receive(t, running).err)

	req.SettleOnly = true
	require.Nil(t, s.send(req).Reply)
	require.Equal(t, "f", s.ok("ls", args{}))
}

func TestACheckpointOutageDelaysACallAndDoesNotFailIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"f": "0\n"})
	s.ok("ls", args{})
	r.Stop()
	delayed := s.begin(t.Context(), s.request("bash", args{"command": "echo 1 >> f; touch started"}))
	r.eventually(func() bool { return s.on.onDisk("started") != "" })
	require.Empty(t, delayed, "the result came before its snapshot was stored")

	r.Replica(t, func(cfg *checkpoint.Config) { cfg.Name = r.Address })
	answered := receive(t, delayed)
	require.NoError(t, answered.err)
	s.snapshot = answered.GetResult().GetSnapshot()
	require.Equal(t, "0\n1\n", s.stored("f"))
}

func TestAMissingSnapshotEndsTheTask(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), nil)
	s.snapshot = "00000000000000000000000000000000000000000000000000000000000000ff"
	_, err := s.on.Call(t.Context(), s.request("ls", args{}))
	require.Equal(t, codes.FailedPrecondition, status.Code(err), err)
}

func TestACallIsOneSpanUnderItsCaller(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	spans := tracetest.NewInMemoryExporter()
	r.tracing = telemetry.New(sdktrace.NewSimpleSpanProcessor(spans))
	s := r.session(r.executor(), nil)
	req := s.request("ls", args{})
	req.Caller.Traceparent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	s.send(req)
	s.send(req)
	require.Len(t, spans.GetSpans(), 1)
	require.Equal(t, "execute_tool ls", spans.GetSpans()[0].Name)
	require.Equal(t, "0123456789abcdef", spans.GetSpans()[0].Parent.SpanID().String())
}
