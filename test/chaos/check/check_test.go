package check

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func sound() Run {
	const call = "t:coder:1:2:0"
	events := []*harnessv1.Event{
		{Type: "checkpoint.restore", Payload: &harnessv1.Event_CheckpointRestore{CheckpointRestore: &harnessv1.CheckpointRestore{Epoch: 2}}},
		{Type: "model.reply", Payload: &harnessv1.Event_ModelReply{ModelReply: &harnessv1.ModelReply{Usage: &harnessv1.Usage{InputTokens: 90, OutputTokens: 1}}}},
		{Type: "tool.call", Payload: &harnessv1.Event_ToolCall{ToolCall: &harnessv1.ToolCall{CallId: call, Arguments: "POST effect-mail"}}},
		{Type: "tool.result", Payload: &harnessv1.Event_ToolResult{ToolResult: &harnessv1.ToolResult{CallId: call}}},
	}
	for i, event := range events {
		event.Seq, event.Id = int64(i+1), fmt.Sprint("coder/", i)
	}
	return Run{
		Task:   &harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED, Result: &harnessv1.Result{Verified: true}, LastSeq: 4, Usage: &harnessv1.Usage{InputTokens: 90, OutputTokens: 1}},
		Served: []Served{{90, 1}},
		Copies: 1, Streamed: slices.Clone(events), Listed: events, Patch: "+++ b/log\n+one\n+two\n", Undisturbed: "+++ b/log\n+one\n+two\n",
		Effects: map[string][]Act{"effect-mail": {Do, Undo, Do}},
	}
}

func TestEachKindOfDamageBreaksItsInvariant(t *testing.T) {
	require.Empty(t, Task(sound()))
	for name, damage := range map[string]struct {
		invariant string
		do        func(*Run)
	}{
		"unfinished":        {Finished, func(r *Run) { r.Task.State = harnessv1.TaskState_TASK_STATE_RUNNING }},
		"unverified":        {Finished, func(r *Run) { r.Task.Result.Verified = false }},
		"created twice":     {Finished, func(r *Run) { r.Copies = 2 }},
		"reordered lines":   {SameFiles, func(r *Run) { r.Patch = "+++ b/log\n+two\n+one\n" }},
		"repeated line":     {WorkspaceOnce, func(r *Run) { r.Patch += "+two\n" }},
		"lost line":         {WorkspaceOnce, func(r *Run) { r.Patch = "+++ b/log\n+one\n" }},
		"repeated effect":   {ExternalOnce, func(r *Run) { r.Effects["effect-mail"] = []Act{Do, Do} }},
		"invented effect":   {Truthful, func(r *Run) { r.Effects = nil }},
		"undone effect":     {Truthful, func(r *Run) { r.Effects["effect-mail"] = []Act{Do, Undo} }},
		"no result":         {OneResult, func(r *Run) { r.Listed[3].Payload = nil }},
		"second result":     {OneResult, func(r *Run) { r.Listed[1].Payload = r.Listed[3].Payload }},
		"gap":               {Unbroken, func(r *Run) { r.Streamed = slices.Delete(r.Streamed, 1, 2) }},
		"repeat":            {Unbroken, func(r *Run) { r.Streamed[2] = r.Streamed[1] }},
		"uncommitted event": {Unbroken, func(r *Run) { r.Streamed[1] = proto.CloneOf(r.Listed[1]); r.Streamed[1].Step = 9 }},
		"id out of turn":    {OneWriter, func(r *Run) { r.Listed[3].Id = "coder/1" }},
		"second reply":      {OneWriter, func(r *Run) { r.Listed[0].Type = "model.reply" }},
		"wrong total":       {Billed, func(r *Run) { r.Task.Usage.InputTokens++ }},
		"wrong count":       {Billed, func(r *Run) { r.Served[0].Input++ }},
		"uncounted reply":   {Billed, func(r *Run) { r.Served = append(r.Served, Served{90, 2}) }},
		"stale epoch":       {OneWriter, func(r *Run) { r.Listed[0].GetCheckpointRestore().Epoch = 3 }},
	} {
		run := sound()
		damage.do(&run)
		require.True(t, slices.ContainsFunc(Task(run), func(v Violation) bool { return v.Invariant == damage.invariant }), name)
	}
	require.Len(t, Processes([]string{"init", "sleep 3000.1"}, "sleep 3000.1"), 1)
}

func TestTheCheckerSharesNoLogicWithTheServices(t *testing.T) {
	dependencies, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(dependencies), "pi-harness/proto")
	require.NotRegexp(t, `pi-harness/(internal|services|clients)`, string(dependencies))
}
