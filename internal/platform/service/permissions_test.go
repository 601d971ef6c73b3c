package service

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// installation has the links of four services, and a checkpoint service and an executor whose every method succeeds.
type installation struct {
	t         *testing.T
	links     map[string]*Links
	addresses map[string]string
	// ended holds the ids of the tasks that have ended, and lookups those that the database was asked about.
	ended, lookups sync.Map
}

// servicesOf finds a server's gRPC services by their package, so that a new one cannot be left out.
func servicesOf(server string) (services []protoreflect.ServiceDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage(protoreflect.FullName("piharness."+server+".v1"), func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			services = append(services, file.Services().Get(i))
		}
		return true
	})
	return services
}

func blank(descriptor protoreflect.MessageDescriptor) proto.Message {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	if err != nil {
		panic(err)
	}
	return kind.New().Interface()
}

func succeeding(service protoreflect.ServiceDescriptor) *grpc.ServiceDesc {
	desc := &grpc.ServiceDesc{ServiceName: string(service.FullName())}
	for i := range service.Methods().Len() {
		method := service.Methods().Get(i)
		if method.IsStreamingClient() || method.IsStreamingServer() {
			desc.Streams = append(desc.Streams, grpc.StreamDesc{StreamName: string(method.Name()), ClientStreams: true, ServerStreams: true,
				Handler: func(_ any, stream grpc.ServerStream) error {
					if stream.RecvMsg(blank(method.Input())) != nil {
						return nil
					}
					return stream.SendMsg(blank(method.Output()))
				}})
			continue
		}
		desc.Methods = append(desc.Methods, grpc.MethodDesc{MethodName: string(method.Name()),
			Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
				request := blank(method.Input())
				if err := decode(request); err != nil {
					return nil, err
				}
				return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: pathOf(method)},
					func(context.Context, any) (any, error) { return blank(method.Output()), nil })
			}})
	}
	return desc
}

func pathOf(method protoreflect.MethodDescriptor) string {
	return fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name())
}

func install(t *testing.T) *installation {
	t.Parallel()
	in := &installation{t: t, links: map[string]*Links{}, addresses: map[string]string{}}
	for name, credential := range newCredentials(t) {
		links, err := OverNetwork(name, credential)
		require.NoError(t, err)
		in.links[name] = links
	}
	for _, name := range []string{Checkpoint, Executor} {
		server := in.links[name].NewServer()
		server.TaskIsOpen = func(_ context.Context, _, task string) (bool, error) {
			in.lookups.Store(task, true)
			_, ended := in.ended.Load(task)
			return !ended, nil
		}
		for _, service := range servicesOf(name) {
			server.RegisterService(succeeding(service), nil)
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		in.addresses[name] = listener.Addr().String()
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
	}
	return in
}

func (in *installation) dial(caller, server string) *grpc.ClientConn {
	dial := in.links[caller].Dial
	if server == Executor {
		dial = in.links[caller].DialExecutor
	}
	conn, err := dial(in.addresses[server])
	require.NoError(in.t, err)
	in.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// serve has an orchestrator make a request of the executor for a task.
func (in *installation) serve(tenant, task string) {
	_, err := executorv1.NewExecutorServiceClient(in.dial(Orchestrator, Executor)).Describe(in.t.Context(),
		&executorv1.DescribeRequest{Caller: &executorv1.Caller{Tenant: tenant, TaskId: task}})
	require.NoError(in.t, err)
}

func call(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, request proto.Message) error {
	if !method.IsStreamingClient() && !method.IsStreamingServer() {
		return conn.Invoke(ctx, pathOf(method), request, blank(method.Output()))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, pathOf(method))
	if err != nil {
		return err
	}
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return stream.RecvMsg(blank(method.Output()))
}

func TestEachCredentialAllowsOnlyItsOwnCalls(t *testing.T) {
	in := install(t)
	in.serve("served", "task")
	allowed := map[string][]string{
		Gateway: strings.Fields(`CreateTask GetTask ListTasks DeleteTask ReadEvents Send ListExecutors ListStalls TakeOffer RenewOffer
			FindMissing Put Get Measure Unpin PutToken FindToken ListTokens DeleteToken HoldForgeLease PutForgeRecord ListForgeRecords`),
		Orchestrator: strings.Fields(`GetTask ReadEvents Attend Claim ReadInbox Append TryAppend`),
		Executor:     strings.Fields(`Attend ListExecutors FindMissing Put Get Record AskDesktop`),
	}
	for _, server := range []string{Checkpoint, Executor} {
		conns := map[string]*grpc.ClientConn{}
		for _, caller := range Names {
			conns[caller] = in.dial(caller, server)
		}
		require.NotEmpty(t, servicesOf(server))
		for _, service := range servicesOf(server) {
			for i := range service.Methods().Len() {
				method, used := service.Methods().Get(i), false
				for _, caller := range Names {
					request := blank(method.Input())
					for name, value := range map[protoreflect.Name]string{"tenant": "served", "task_id": "task"} {
						if field := method.Input().Fields().ByName(name); field != nil {
							request.ProtoReflect().Set(field, protoreflect.ValueOfString(value))
						}
					}
					if attend, ok := request.(*checkpointv1.AttendRequest); ok && caller == Executor {
						attend.Process = &checkpointv1.Process{Address: "somewhere"}
					}
					want := codes.PermissionDenied
					if server == Checkpoint && slices.Contains(allowed[caller], string(method.Name())) || server == Executor && caller == Orchestrator {
						want, used = codes.OK, true
					}
					assert.Equal(t, want, status.Code(call(t.Context(), conns[caller], method, request)), "the %s calls %s", caller, method.FullName())
				}
				assert.True(t, used, "no service may call %s: add it to callers, and to this test", method.FullName())
			}
		}
	}
}

func TestNoServicePassesForAnother(t *testing.T) {
	in := install(t)
	attend := checkpointv1.File_piharness_checkpoint_v1_journal_proto.Services().Get(0).Methods().ByName("Attend")
	for caller, address := range map[string]string{Executor: "", Orchestrator: "somewhere"} {
		err := call(t.Context(), in.dial(caller, Checkpoint), attend, &checkpointv1.AttendRequest{Process: &checkpointv1.Process{Name: "x", Address: address}})
		assert.Equal(t, codes.PermissionDenied, status.Code(err), caller)
	}

	in.addresses[Checkpoint] = in.addresses[Executor]
	_, err := ask(t, in.dial(Gateway, Checkpoint), "")
	assert.ErrorContains(t, err, "is not the checkpoint")

	set := newCredentials(t)
	for text, want := range map[string]string{"": "is not set", "password": "not a credential", set[Executor][:100]: "not a credential", set[Gateway]: "the gateway's credential"} {
		_, err = OverNetwork(Executor, text)
		assert.ErrorContains(t, err, want)
	}
	saved, err := OverNetwork(Executor, "\uFEFF"+set[Executor]+"\r\n")
	require.NoError(t, err)
	assert.Empty(t, saved.grantKey)
}

// reach returns how the checkpoint service answers each kind of request about a tenant and its task.
func reach(ctx context.Context, conn *grpc.ClientConn, tenant, task string) (answers []codes.Code) {
	note := func(_ any, err error) { answers = append(answers, status.Code(err)) }
	blobs, ledger, stream := checkpointv1.NewBlobStoreServiceClient(conn), checkpointv1.NewLedgerServiceClient(conn), &checkpointv1.StreamId{TaskId: task}
	note(blobs.Get(ctx, &checkpointv1.GetRequest{Tenant: tenant}))
	note(blobs.Put(ctx, &checkpointv1.PutRequest{Tenant: tenant}))
	note(blobs.FindMissing(ctx, &checkpointv1.FindMissingRequest{Tenant: tenant}))
	note(ledger.Record(ctx, &checkpointv1.RecordRequest{Entries: []*checkpointv1.LedgerEntry{
		{Kind: &checkpointv1.LedgerEntry_Claim{Claim: &checkpointv1.ClaimCallRequest{Stream: stream}}}}}))
	note(ledger.Record(ctx, &checkpointv1.RecordRequest{Entries: []*checkpointv1.LedgerEntry{
		{Kind: &checkpointv1.LedgerEntry_Finish{Finish: &checkpointv1.FinishCallRequest{Stream: stream}}}}}))
	note(checkpointv1.NewRelayServiceClient(conn).AskDesktop(ctx, &checkpointv1.AskDesktopRequest{Tenant: tenant, TaskId: task}))
	return answers
}

var (
	everything = slices.Repeat([]codes.Code{codes.OK}, 6)
	nothing    = slices.Repeat([]codes.Code{codes.PermissionDenied}, 6)
	onlyBlobs  = slices.Concat(everything[:3], nothing[3:])
)

func TestAnExecutorReachesOnlyWhatItIsServing(t *testing.T) {
	in, ctx := install(t), t.Context()
	executor := in.dial(Executor, Checkpoint)
	assert.Equal(t, nothing, reach(ctx, executor, "a", "a1"))

	in.serve("a", "a1")
	assert.Equal(t, everything, reach(ctx, executor, "a", "a1"))
	assert.Equal(t, onlyBlobs, reach(ctx, executor, "a", "a2"))
	assert.Equal(t, nothing, reach(ctx, executor, "b", "b1"))

	stream := executorv1.File_piharness_executor_v1_executor_proto.Services().Get(0).Methods().ByName("RunAgent")
	streamed := &executorv1.RunAgentRequest{Caller: &executorv1.Caller{Tenant: "b", TaskId: "b1"}}
	require.NoError(t, call(ctx, in.dial(Orchestrator, Executor), stream, streamed))
	assert.Equal(t, everything, reach(ctx, executor, "b", "b1"))
	for task := range in.lookups.Range {
		t.Errorf("a fresh grant for %s cost a look in the database", task)
	}

	genuine := in.links[Executor].grants.find(scope{task: "a1"}).text
	for _, wrong := range []string{
		genuine, strings.Replace(genuine, "a/a1", "c/c1", 1), signGrant(nil, "c", "c1", time.Now()), signGrant([]byte(rand.Text()), "c", "c1", time.Now()), "c/c1",
	} {
		assert.Equal(t, nothing, reach(metadata.AppendToOutgoingContext(ctx, grantHeader, wrong), executor, "c", "c1"), wrong)
	}
	assert.Equal(t, nothing, reach(metadata.AppendToOutgoingContext(ctx, grantHeader, genuine), executor, "", ""))
}

func TestAnOldGrantHoldsUntilItsTaskEnds(t *testing.T) {
	in, ctx := install(t), t.Context()
	executor, key := in.dial(Executor, Checkpoint), in.links[Orchestrator].grantKey
	in.links[Executor].grants.keep(signGrant(key, "a", "long", time.Now().Add(-time.Hour)))
	in.links[Executor].grants.keep(signGrant(key, "a", "short", time.Now().Add(-grantTrusted)))
	in.ended.Store("short", true)
	assert.Equal(t, everything, reach(ctx, executor, "a", "long"))
	assert.Equal(t, onlyBlobs, reach(ctx, executor, "a", "short"))

	in.ended.Store("long", true)
	assert.Equal(t, nothing, reach(ctx, executor, "a", "long"))
}

func TestAnExecutorCannotMakeOrChangeAnAppend(t *testing.T) {
	in, write := install(t), &checkpointv1.Append{Number: 7, Events: [][]byte{[]byte("reply")}}
	sealed, err := in.links[Orchestrator].Seal(write)
	require.NoError(t, err)
	opened, err := in.links[Checkpoint].Unseal(sealed)
	require.NoError(t, err)
	require.True(t, proto.Equal(write, opened))

	own, err := in.links[Executor].Seal(write)
	require.NoError(t, err)
	for _, forged := range [][]byte{own, bytes.Replace(sealed, []byte("reply"), []byte("repay"), 1), sealed[1:], {}} {
		_, err := in.links[Checkpoint].Unseal(forged)
		require.Equal(t, codes.PermissionDenied, status.Code(err))
	}
}
