package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
)

// stopLimit is how long calls in progress get once a server stops. A service drains its own work before that.
const stopLimit = 5 * time.Second

// Server is a gRPC server whose unary methods can also be called directly from the same process.
type Server struct {
	*grpc.Server
	// TaskIsOpen reports whether a tenant has a task that has not ended. The checkpoint service sets it, to judge old grants.
	TaskIsOpen func(ctx context.Context, tenant, task string) (bool, error)

	links *Links
	// direct is nil when calls have to pass through gRPC.
	direct *directCalls
}

// NewServer returns a server that takes from each service only the calls that its credential allows.
func (l *Links) NewServer() *Server {
	// The server sends no keepalive pings. If it closed a frozen client's connection, that would be taken for the
	// client's death.
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	server := &Server{links: l}
	if l.tls != nil {
		options = append(options, grpc.Creds(l.tls), grpc.UnaryInterceptor(server.admitCall), grpc.StreamInterceptor(server.admitStream))
	} else {
		server.direct = newDirectCalls()
	}
	server.Server = grpc.NewServer(options...)
	return server
}

// RegisterService implements grpc.ServiceRegistrar.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) {
	s.Server.RegisterService(desc, impl)
	if s.direct != nil {
		s.direct.register(desc, impl)
	}
}

// Stop ends every call at once.
func (s *Server) Stop() {
	if s.direct != nil {
		s.direct.abort()
	}
	s.Server.Stop()
}

// Serve adds health and reflection to server and runs it until ctx ends. Calls in progress then get five
// seconds to finish.
func Serve(ctx context.Context, listener net.Listener, server *Server) error {
	status := health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, status)
	reflection.Register(server)
	memory, inMemory := listener.(*memoryListener)
	if inMemory {
		memory.direct.Store(server.direct)
	}

	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		server.Stop()
		if err != nil {
			return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
		}
		return nil
	case <-ctx.Done():
	}

	status.Shutdown()
	defer time.AfterFunc(stopLimit, server.Stop).Stop()
	server.GracefulStop()
	if server.direct != nil {
		server.direct.drain()
	}
	if err := <-served; !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
