// Package insight works out what happened in tasks from their journals: what each step saw and did,
// where the time and the tokens went, and how tasks and tools fare over many runs.
//
// It only computes. Its results hold untrusted text as it came, for the caller to escape.
package insight

import (
	"cmp"
	"slices"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Elapsed is the time from an ended task's submission to its end, waiting included.
func Elapsed(task *harnessv1.Task) time.Duration {
	return max(0, task.GetEndTime().AsTime().Sub(task.GetCreateTime().AsTime()))
}

// Tokens counts what a token limit counts: everything but cache reads.
func Tokens(usage *harnessv1.Usage) int64 {
	return usage.GetInputTokens() + usage.GetOutputTokens() + usage.GetCacheWriteTokens()
}

// AddUsage adds more's tokens, cost and steps to total.
func AddUsage(total, more *harnessv1.Usage) {
	total.InputTokens += more.GetInputTokens()
	total.OutputTokens += more.GetOutputTokens()
	total.CacheReadTokens += more.GetCacheReadTokens()
	total.CacheWriteTokens += more.GetCacheWriteTokens()
	total.CostUsd += more.GetCostUsd()
	total.Unpriced = total.GetUnpriced() || more.GetUnpriced()
	total.Steps += more.GetSteps()
	total.EstimatedRequests += more.GetEstimatedRequests()
}

// Verdict is the line that says whether a task's result is verified. It is empty if there is no result.
func Verdict(task *harnessv1.Task) string {
	// A stored result may have only the flag.
	switch result := task.GetResult(); {
	case result == nil || result.GetVerdict() != "":
		return result.GetVerdict()
	case result.GetVerified():
		return "Verified: its checks passed."
	}
	return "Not verified: it had no check to run."
}

// Commands returns a plan's checks, with its suite last unless that is one of them.
func Commands(plan *harnessv1.Plan) []string {
	commands := slices.Clone(plan.GetAcceptance())
	if plan.GetSuite() != "" && !slices.Contains(commands, plan.GetSuite()) {
		commands = append(commands, plan.GetSuite())
	}
	return commands
}

// Approvals returns the waits that a person has to approve or reject.
func Approvals(waits []*harnessv1.Wait) []*harnessv1.Wait {
	return slices.DeleteFunc(slices.Clone(waits), func(wait *harnessv1.Wait) bool {
		return wait.GetKind() != harnessv1.WaitKind_WAIT_KIND_APPROVAL
	})
}

// Matches reports whether an event passes a request's filters. The session is not among them: it selects a stream.
func Matches(filter *harnessv1.ListEventsRequest, event *harnessv1.Event) bool {
	tool := cmp.Or(event.GetToolCall().GetTool(), event.GetToolResult().GetTool())
	return (len(filter.GetTypes()) == 0 || slices.Contains(filter.GetTypes(), event.GetType())) &&
		(filter.GetAgent() == "" || filter.GetAgent() == event.GetAgent()) &&
		(filter.GetTool() == "" || filter.GetTool() == tool) &&
		event.GetStep() >= filter.GetFromStep() &&
		(filter.GetToStep() == 0 || event.GetStep() > 0 && event.GetStep() <= filter.GetToStep())
}
