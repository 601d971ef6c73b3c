package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAnOutsideWorkerIsHeldToDedupPolicyAndChecks(t *testing.T) {
	inBothModes(t, func(s *site) {
		id := s.submit(&harnessv1.TaskSpec{
			Pipeline: "outsourced", Acceptance: []string{"test -f second"},
			Goal: s.goal(team{"": scripted.Steps(scripted.Bash("echo x >> first"))}),
		})
		ctx := s.ctx()
		claim, err := s.Client.Workers.ClaimHandoff(ctx, &harnessv1.ClaimHandoffRequest{Agents: []string{"remote"}})
		require.NoError(s, err)
		ask := &harnessv1.AskModelRequest{Claim: claim.GetClaim(), Key: "ask", Question: &harnessv1.ModelQuestion{
			Messages: []*harnessv1.Message{{Role: harnessv1.Role_ROLE_USER, Text: claim.GetAssignment().GetBrief()}},
		}}
		for range 2 {
			reply, err := s.Client.Workers.AskModel(ctx, ask)
			require.NoError(s, err)
			result, err := s.Client.Workers.CallTool(ctx, &harnessv1.CallToolRequest{Claim: claim.GetClaim(), Key: "call", Call: reply.GetMessage().GetToolUses()[0]})
			require.NoError(s, err)
			require.False(s, result.GetIsError(), result.GetOutput())
		}
		denied, err := s.Client.Workers.CallTool(ctx, &harnessv1.CallToolRequest{Claim: claim.GetClaim(), Key: "unlisted", Call: &harnessv1.ToolUse{Name: "ls", Arguments: "{}"}})
		require.NoError(s, err)
		require.True(s, denied.GetDenied())
		_, err = s.Client.Workers.EndHandoff(ctx, &harnessv1.EndHandoffRequest{Claim: claim.GetClaim(), End: &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DONE}})
		require.NoError(s, err)
		_, err = s.Client.Workers.CallTool(ctx, &harnessv1.CallToolRequest{Claim: claim.GetClaim(), Key: "late", Call: &harnessv1.ToolUse{Name: "read", Arguments: "{}"}})
		require.Equal(s, "claim_lost", piharness.Reason(err))

		evidence := make(chan string, 1)
		go func() {
			_ = s.Client.Serve(ctx, piharness.Worker{Agents: []string{"remote"}, Handle: func(ctx context.Context, job *piharness.Job) error {
				evidence <- job.Assignment.GetBrief()
				_, err := job.CallTool(ctx, "write", `{"path": "second", "content": "y\n"}`)
				return err
			}})
		}()
		require.EqualValues(s, 2, s.finish(id, succeeded).GetUsage().GetSteps())
		require.Contains(s, <-evidence, "test -f second")
		require.Equal(s, 1, strings.Count(s.patch(id), "\n+x"))
	})
}
