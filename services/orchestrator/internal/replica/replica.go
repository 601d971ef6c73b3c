// Package replica holds what the drivers of one orchestrator's streams share.
package replica

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
)

// Service names the orchestrator in traces.
const Service = "orchestrator"

// Replica is one incarnation of an orchestrator.
type Replica struct {
	Harness *config.Config
	Log     *slog.Logger
	Tracing *telemetry.Tracing
	Links   *service.Links
	NATS    *nats.Conn
	Journal *journal.Client
	Models  *model.Registry
	Fleet   *placement.Fleet
	// Draining ends when streams should be handed over at the next chance, and Stopping when they must be at once.
	Draining, Stopping context.Context
}

// TurnSpan returns the id of the span of one stretch of a session's work, or "" when nothing is traced.
func (r *Replica) TurnSpan(held *lease.Lease, session string, dispatch int32) string {
	if !r.Tracing.Enabled() {
		return ""
	}
	return telemetry.Derive(held.GetTraceparent(), session+"/"+strconv.Itoa(int(dispatch)))
}

// Caller identifies a stream's owner to executors.
func Caller(held *lease.Lease, spec *harnessv1.TaskSpec, agent, traceparent string) *executorv1.Caller {
	return &executorv1.Caller{
		Tenant: held.GetTenant(), TaskId: held.Stream.GetTaskId(), Stream: held.Stream.GetName(), Epoch: held.GetEpoch(),
		Agent: agent, Priority: spec.GetPriority(), Traceparent: traceparent,
	}
}

// Environment is a workplace as executors take it.
func Environment(workplace *harnessv1.Workplace) *executorv1.Environment {
	return &executorv1.Environment{
		BaseSnapshot: workplace.GetBaseSnapshot(), Local: workplace.GetSpec().GetSource().GetLocal(),
		Setup: workplace.GetSetup(), Services: workplace.GetServices(), Protect: workplace.GetProtect(),
		ApprovedPackages: workplace.GetApprovedPackages(), AllowPackages: workplace.GetSpec().GetAllowPackages(),
	}
}

// Recover, when deferred, turns a panic into an error, so that a bug in one task does not crash the others in the
// process.
func Recover(log *slog.Logger, err *error) {
	if cause := recover(); cause != nil {
		log.Error("panic", "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("internal error: %v", cause)
	}
}
