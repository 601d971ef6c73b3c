package access

import (
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// EveryAgent, among a worker token's agents, stands for all of them.
const EveryAgent = "*"

// ErrNotAWorker refuses a claim by a submitter of any agent but one that it declared to serve itself.
var ErrNotAWorker = refuse.Forbidden.Errorf(
	"serving this agent takes the role worker: ask an admin for a token from `pi-harness token create NAME --role worker --agent AGENT`")

// Claimable returns a request for the offers that a caller asks for and its token may take.
// No agents means all of them, and so does no runtime.
func Claimable(token *harnessv1.Token, agents []string, runtime string) (*checkpointv1.TakeOfferRequest, error) {
	request := &checkpointv1.TakeOfferRequest{Tenant: token.GetTenant(), Holder: token.GetId(), Agents: agents, Runtime: runtime}
	allowed := token.GetAgents()
	switch {
	case token.GetRole() == Admin || slices.Contains(allowed, EveryAgent):
	case token.GetRole() != Worker:
		// Were a submitter to claim any handoff, it could take the reviewer's and approve its own work.
		if len(agents) == 0 || runtime != "" && runtime != config.RuntimeSubmitter {
			return nil, ErrNotAWorker
		}
		request.Runtime, request.Submitter = config.RuntimeSubmitter, token.GetName()
	case len(agents) == 0:
		request.Agents = allowed
	default:
		for _, agent := range agents {
			if !slices.Contains(allowed, agent) {
				return nil, refuse.Forbidden.Errorf("this token serves only %s, and not %q: ask an admin for another", strings.Join(allowed, ", "), agent)
			}
		}
	}
	return request, nil
}
