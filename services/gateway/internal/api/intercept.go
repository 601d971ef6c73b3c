package api

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// callLimit bounds a call that does not wait by design, since the journal's client would try for ever.
const callLimit = 20 * time.Second

var waitsByDesign = map[string]bool{
	harnessv1.TaskService_WaitTask_FullMethodName:       true,
	harnessv1.TaskService_GetDiff_FullMethodName:        true,
	harnessv1.StorageService_GetStorage_FullMethodName:  true,
	harnessv1.StorageService_PruneTask_FullMethodName:   true,
	harnessv1.WorkerService_ClaimHandoff_FullMethodName: true,
	harnessv1.WorkerService_AskModel_FullMethodName:     true,
	harnessv1.WorkerService_CallTool_FullMethodName:     true,
	harnessv1.WorkerService_EndHandoff_FullMethodName:   true,
}

var (
	requests = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "pi_harness_gateway_requests_total", Help: "API calls, by method and gRPC status code.",
	}, []string{"method", "code"})
	requestSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "pi_harness_gateway_request_seconds", Help: "Duration of the API calls that do not wait by design.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 3, 10),
	}, []string{"method"})
	waiting = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "pi_harness_gateway_waiting_calls", Help: "Open streams and calls that wait.",
	})
)

// Interceptors put every call through the guard, the time limit, the metrics and the mapping of errors.
func (b *Backend) Interceptors() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
			err = b.serve(ctx, info.FullMethod, waitsByDesign[info.FullMethod], func(ctx context.Context) (err error) {
				reply, err = handle(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return b.serve(stream.Context(), info.FullMethod, true, func(ctx context.Context) error {
				return handle(server, admittedStream{stream, ctx})
			})
		}),
	}
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

func (b *Backend) serve(caller context.Context, method string, waits bool, handle func(context.Context) error) (err error) {
	name := path.Base(method)
	defer func() {
		if cause := recover(); cause != nil {
			err = b.present(name, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
		requests.WithLabelValues(name, status.Code(err).String()).Inc()
	}()
	ctx, err := b.Guard.Admit(caller, method)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if waits {
		waiting.Inc()
		defer waiting.Dec()
		defer context.AfterFunc(b.Draining, func() { stop(refuse.Unavailable.Errorf("this gateway is stopping: try again")) })()
		go func() {
			if revoked := b.Guard.AwaitRevocation(ctx); revoked != nil {
				stop(revoked)
			}
		}()
	} else {
		defer prometheus.NewTimer(requestSeconds.WithLabelValues(name)).ObserveDuration()
		defer time.AfterFunc(callLimit, func() { stop(b.Stalls.Outage()) }).Stop()
	}

	err = handle(ctx)
	switch {
	case err == nil:
		return nil
	case caller.Err() != nil:
		return status.FromContextError(caller.Err()).Err()
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return b.present(name, err)
}

// present turns any error into one that a caller may see.
func (b *Backend) present(method string, err error) error {
	if piharness.Reason(err) != "" {
		return err
	}
	switch {
	case errors.Is(err, snapshot.ErrInvalid):
		return refuse.Invalid.Errorf("%v", err)
	case errors.Is(err, snapshot.ErrTooLarge):
		return refuse.TooLarge.Errorf("%v", err)
	}
	var upstream interface{ GRPCStatus() *status.Status }
	if errors.As(err, &upstream) {
		switch answer := upstream.GRPCStatus(); answer.Code() {
		case codes.NotFound:
			return refuse.NotFound.Errorf("%s", answer.Message())
		case codes.InvalidArgument:
			return refuse.Invalid.Errorf("%s", answer.Message())
		case codes.FailedPrecondition:
			return refuse.WrongState.Errorf("%s", answer.Message())
		case codes.Unavailable, codes.DeadlineExceeded:
			return b.Stalls.Outage()
		}
	}
	b.Log.Error("call failed", "method", method, "error", err)
	return refuse.Internal.Errorf("%s failed inside the server: the gateway's log has the cause", method)
}
