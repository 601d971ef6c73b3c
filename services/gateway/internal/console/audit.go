package console

import (
	"net/http"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/rest"
)

// The audit page covers this many of the newest tasks, and the tool calls of fewer.
const auditTasks, auditToolTasks = 1000, 50

func audit(api harnessv1.TaskServiceClient) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		ctx := rest.AsCaller(r)
		tasks, err := gather.Tasks(ctx, api, &harnessv1.ListTasksRequest{}, auditTasks)
		if err != nil {
			return nil, err
		}
		recent := tasks[:min(len(tasks), auditToolTasks)]
		tools, err := gather.Tools(ctx, api, recent)
		return map[string]any{"tasks": insight.SummarizeTasks(tasks), "tools": tools, "tool_tasks": len(recent)}, err
	}
}
