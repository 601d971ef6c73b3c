package service

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/resolver"

	"github.com/piharness/pi-harness/internal/platform/sleep"
)

// gRPC's own resolver looks again only after a failure, so it would never find a replica that was added.
const lookupInterval = 2 * time.Second

// replicas resolves the address of a service to its replicas.
type replicas struct {
	fixed []string
	// names stand for all the addresses that DNS gives for them.
	names []string
}

func parseReplicas(address string) (*replicas, error) {
	var r replicas
	for part := range strings.SplitSeq(address, ",") {
		part, isName := strings.CutPrefix(strings.TrimSpace(part), "dns:///")
		if _, port, err := net.SplitHostPort(part); err != nil || port == "" || strings.Contains(part, "/") {
			return nil, fmt.Errorf("%q is not a service's address: use HOST:PORT, a comma-separated list of them, or dns:///NAME:PORT", address)
		}
		if isName {
			r.names = append(r.names, part)
		} else {
			r.fixed = append(r.fixed, part)
		}
	}
	return &r, nil
}

func (*replicas) Scheme() string { return "replicas" }

func (r *replicas) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, cancel := context.WithCancel(context.Background())
	go r.follow(ctx, conn)
	return stopLookups(cancel), nil
}

func (r *replicas) follow(ctx context.Context, conn resolver.ClientConn) {
	var known []string
	for {
		found, err := r.lookUp(ctx)
		if err != nil && known == nil {
			conn.ReportError(err)
		} else if err == nil && !slices.Equal(found, known) {
			known = found
			var state resolver.State
			for _, address := range found {
				state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: address}}})
			}
			_ = conn.UpdateState(state) // Its error only asks for another lookup.
		}
		if len(r.names) == 0 || !sleep.For(ctx, lookupInterval) {
			return
		}
	}
}

func (r *replicas) lookUp(ctx context.Context) ([]string, error) {
	found := slices.Clone(r.fixed)
	for _, name := range r.names {
		host, port, _ := net.SplitHostPort(name)
		hosts, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			found = append(found, net.JoinHostPort(host, port))
		}
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

type stopLookups func()

func (stopLookups) ResolveNow(resolver.ResolveNowOptions) {}
func (stop stopLookups) Close()                           { stop() }
