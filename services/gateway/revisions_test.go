package gateway_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestBadFollowUpsAreRefusedByName(t *testing.T) {
	r := newRig(t)
	id := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(id, journal.Pipeline)
	refusal := func(verb, body string) any {
		_, reply := r.rest("POST", "/v1/tasks/"+id+":"+verb, adminToken, body)
		return reply["message"]
	}
	require.Contains(t, refusal("sync", `{"branch": {}}`), "wait until it ends")
	pipeline.become(harnessv1.TaskState_TASK_STATE_FAILED)
	require.Contains(t, refusal("continue", `{"text": "x"}`), "no result to build on")

	pipeline.commit(&checkpointv1.Append{Task: &harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED, Result: &harnessv1.Result{}}})
	commit := `"commit": "` + strings.Repeat("a", 40) + `"`
	missing := `{"branch": {` + commit + `, "snapshot": "` + strings.Repeat("b", 64) + `"}}`
	for body, want := range map[string]string{
		`{}`:                              "came from a checkout",
		`{"onto": "main"}`:                "for a task with a git source",
		`{"branch": {"commit": "--all"}}`: "full hash",
		`{"branch": {` + commit + `}}`:    "together with its snapshot",
		`{"rebase": true, "branch": {}}`:  "needs a base_commit",
		missing:                           "not on the server",
	} {
		require.Contains(t, refusal("sync", body), want)
	}
	require.Contains(t, refusal("continue", `{"text": " "}`), "text is empty")
	require.Contains(t, refusal("continue", `{"text": "x", "acceptance": [""]}`), "empty command")
	require.Empty(t, pipeline.inbox())
}
