// Package service is what the four services share: the links between them, and the life of a process.
//
// A link is either in memory or under mutual TLS. There is no way to make one that is open to others.
// Over the network each service has a credential of its own, which allows only the calls in permissions.go.
package service

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
)

const (
	// MaxMessage is the largest message on a link.
	MaxMessage = 32 << 20

	// With fixed flow-control windows, gRPC does not send a bandwidth-estimating ping with each burst of messages.
	streamWindow = 8 << 20
	connWindow   = 32 << 20
)

// Links is how services reach each other.
type Links struct {
	// tls is nil in one process.
	tls credentials.TransportCredentials
	// service is the one whose credential this is.
	service  string
	grantKey []byte
	grants   heldGrants

	listeners sync.Map // by name, of *memoryListener
}

// InProcess returns links that stay in memory. An address is a name given to Listen.
func InProcess() *Links { return &Links{} }

// Listen returns an in-memory listener whose address is name. It replaces an earlier one of that name.
func (l *Links) Listen(name string) net.Listener {
	listener := &memoryListener{Listener: bufconn.Listen(256 << 10), name: name}
	l.listeners.Store(name, listener)
	return listener
}

// Dial connects to the checkpoint service when first used. Over the network, address is a comma-separated list of
// HOST:PORT and dns:///NAME:PORT, and calls take turns among the replicas that answer. A call to a replica
// that dies fails with UNAVAILABLE at once, and one to a replica that freezes after about two seconds.
func (l *Links) Dial(address string) (*grpc.ClientConn, error) {
	if l.service == Executor {
		return l.dial(Checkpoint, address, grpc.WithChainUnaryInterceptor(l.grants.show))
	}
	return l.dial(Checkpoint, address)
}

// DialExecutor is Dial for an executor. Each request lets that executor use the store for the task that it names.
func (l *Links) DialExecutor(address string) (*grpc.ClientConn, error) {
	if l.tls == nil {
		return l.dial(Executor, address)
	}
	return l.dial(Executor, address, l.granting()...)
}

// dial accepts only a server that has the named service's credential.
func (l *Links) dial(service, address string, extra ...grpc.DialOption) (*grpc.ClientConn, error) {
	options := []grpc.DialOption{
		grpc.WithAuthority(service),
		grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage), grpc.MaxCallSendMsgSize(MaxMessage)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithConnectParams(grpc.ConnectParams{
			// A worker has about 200 ms to find a checkpoint replica again.
			Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 80 * time.Millisecond},
			MinConnectTimeout: 3 * time.Second,
		}),
	}
	options = append(options, extra...)
	if l.tls == nil {
		return grpc.NewClient("passthrough:///"+service, append(options,
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithChainUnaryInterceptor(l.callDirectly(address)),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				if listener := l.listener(address); listener != nil {
					return listener.DialContext(ctx)
				}
				return nil, fmt.Errorf("nothing in this process listens as %q", address)
			}),
		)...)
	}
	replicas, err := parseReplicas(address)
	if err != nil {
		return nil, err
	}
	return grpc.NewClient(replicas.Scheme()+":///"+service, append(options,
		grpc.WithTransportCredentials(l.tls),
		grpc.WithResolvers(replicas),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return l.dialWatched(ctx, service, address)
		}),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
	)...)
}

func (l *Links) listener(name string) *memoryListener {
	stored, _ := l.listeners.Load(name)
	listener, _ := stored.(*memoryListener)
	return listener
}
