package service

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
)

// memoryListener is its own net.Addr.
type memoryListener struct {
	*bufconn.Listener
	name   string
	direct atomic.Pointer[directCalls]
}

func (m *memoryListener) Addr() net.Addr  { return m }
func (m *memoryListener) Network() string { return "memory" }
func (m *memoryListener) String() string  { return m.name }

// directCalls runs a server's unary methods on the caller's goroutine, with no HTTP/2 in between. Messages
// are still encoded and decoded, so that nothing is shared and what the network would refuse is refused.
type directCalls struct {
	methods map[string]directMethod
	aborted context.Context
	abort   context.CancelFunc
	// Each call holds a read lock, which drain takes away for good.
	open sync.RWMutex
}

type directMethod struct {
	handler grpc.MethodHandler
	impl    any
}

func newDirectCalls() *directCalls {
	aborted, abort := context.WithCancel(context.Background())
	return &directCalls{methods: map[string]directMethod{}, aborted: aborted, abort: abort}
}

func (d *directCalls) register(desc *grpc.ServiceDesc, impl any) {
	for _, method := range desc.Methods {
		d.methods["/"+desc.ServiceName+"/"+method.MethodName] = directMethod{method.Handler, impl}
	}
}

// drain waits for the calls in progress and admits no more.
func (d *directCalls) drain() { d.open.Lock() }

// callDirectly leaves a call to gRPC unless its server is running and takes direct calls.
func (l *Links) callDirectly(address string) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, name string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if listener := l.listener(address); listener != nil {
			if d := listener.direct.Load(); d != nil && d.aborted.Err() == nil && d.open.TryRLock() {
				defer d.open.RUnlock()
				if method, ok := d.methods[name]; ok {
					return d.call(ctx, method, request, reply)
				}
			}
		}
		return invoke(ctx, name, request, reply, conn, opts...)
	}
}

func (d *directCalls) call(caller context.Context, method directMethod, request, reply any) error {
	if err := caller.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(d.aborted, cancel)()
	if md, ok := metadata.FromOutgoingContext(ctx); ok {
		ctx = metadata.NewIncomingContext(metadata.NewOutgoingContext(ctx, nil), md)
	}
	answer, err := method.handler(method.impl, ctx, func(into any) error { return transfer(request, into) }, nil)
	switch {
	case caller.Err() != nil:
		return status.FromContextError(caller.Err()).Err()
	case d.aborted.Err() != nil:
		return status.Error(codes.Unavailable, "the server stopped")
	case err == nil:
		return transfer(answer, reply)
	}
	if known, ok := status.FromError(err); ok {
		return known.Err()
	}
	return status.FromContextError(err).Err()
}

func transfer(from, into any) error {
	wire, err := proto.Marshal(from.(proto.Message))
	if len(wire) > MaxMessage {
		return status.Errorf(codes.ResourceExhausted, "a message of %d bytes is over the limit of %d", len(wire), MaxMessage)
	}
	if err == nil {
		err = proto.Unmarshal(wire, into.(proto.Message))
	}
	if err != nil {
		return status.Errorf(codes.Internal, "encode a message: %v", err)
	}
	return nil
}
