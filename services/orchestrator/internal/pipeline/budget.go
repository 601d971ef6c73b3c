package pipeline

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// A limit is enforced by sharing it out. A working session holds an allowance and stops by itself at its end, so no
// step waits on a shared counter. What a session has not spent returns with its report.

// epsilon is the rounding tolerance for the meters that are not whole numbers.
const epsilon = 1e-6

// shortfall says which limit leaves nothing for a handoff.
type shortfall struct {
	meter string
	limit float64
	// owner is the handoff whose budget it is: the root for the task's limits, nil for the agent's own.
	owner *node
	// mayReturn is set while other sessions hold a part of it.
	mayReturn bool
}

// allowance returns the ceilings for a handoff's session: an equal share, among the handoffs that want one, of what is free
// under each budget above it.
func (p *Pipeline) allowance(n *node, ready []*node) (meter.Ceilings, *shortfall) {
	own := cmp.Or(n.session, &session{}) // A handoff that has no session yet has spent nothing.
	turn, _ := n.state.(interrupted)
	allowance := meter.Ceilings{}
	for _, name := range p.meters() {
		share, tightest := math.Inf(1), &shortfall{}
		consider := func(free float64, among int, short shortfall) {
			if name != meter.Cost && name != meter.Seconds {
				free = math.Ceil(free/float64(among)) * float64(among)
			}
			if free/float64(among) < share {
				share, *tightest = free/float64(among), short
			}
		}
		if limit, limited := meter.Of(n.agent.GetLimits()).Get(name); limited {
			consider(limit-reading(own.end, name)+reading(own.baseline, name), 1, shortfall{meter: name, limit: limit})
		}
		for owner := n; owner != nil; owner = owner.parent {
			if limit, limited := p.budgetOf(owner).Get(name); limited {
				taken, held := p.taken(owner, name, n.session)
				consider(limit-taken, p.countSharing(owner, name, ready), shortfall{meter: name, limit: limit, owner: owner, mayReturn: held})
			}
		}
		_, perTool := meter.Tool(name)
		if share < epsilon && (!perTool || name == turn.exhausted) {
			return nil, tightest
		}
		if !math.IsInf(share, 1) {
			allowance[name] = reading(own.end, name) + max(share, 0)
		}
	}
	return allowance, nil
}

func (p *Pipeline) budgetOf(owner *node) meter.Ceilings {
	switch owner {
	case p.root:
		return meter.Of(p.limits)
	case p.race.node:
		return p.race.budget(p.limits)
	}
	return meter.Of(owner.handoff.GetBudget())
}

// meters lists the fixed meters and that of each tool which has been called or has stopped a session.
func (p *Pipeline) meters() []string {
	names := []string{meter.Tokens, meter.Cost, meter.Steps, meter.Seconds, meter.AnyCalls}
	var tools []string
	for _, s := range p.sessions {
		for tool := range s.end.GetUsage().GetToolCalls() {
			tools = append(tools, meter.Calls(tool))
		}
		if spent := s.end.GetMeter(); spent != "" {
			tools = append(tools, spent)
		}
	}
	slices.Sort(tools)
	return union(names, tools)
}

// countSharing counts the handoffs that draw on a budget: those that are ready, and those that a merge or a failed check
// may make ready, which would otherwise find it all held. Time is not divided: parallel sessions spend it together.
func (p *Pipeline) countSharing(owner *node, name string, ready []*node) int {
	if name == meter.Seconds {
		return 1
	}
	count := 0
	for _, n := range p.nodes {
		soon := !is[repairing](n) && (n.state.phase() == phasePreparing || n.state.phase() == phaseVerifying)
		if n.within(owner) && (soon || slices.Contains(ready, n)) {
			count++
		}
	}
	return count
}

// taken returns what is spent or held under a handoff, and whether any of it is only held.
func (p *Pipeline) taken(owner *node, name string, asking *session) (taken float64, held bool) {
	if name == meter.Seconds && owner == p.root {
		return p.clock, false
	}
	for _, s := range p.sessions {
		if !s.node.within(owner) {
			continue
		}
		spent := reading(s.end, name)
		if ceiling, limited := meter.Ceilings(s.last.GetAllowance()).Get(name); s.active && s != asking && name != meter.Seconds {
			held = true
			if limited {
				spent = max(spent, ceiling)
			}
		}
		if owner == p.root {
			spent -= reading(s.earlier, name)
		} else {
			spent -= reading(s.baseline, name)
		}
		taken += spent
	}
	return taken, held
}

func reading(end *harnessv1.SessionEnd, name string) float64 {
	if name == meter.Seconds {
		return end.GetSeconds()
	}
	return meter.Read(end.GetUsage(), name)
}

func (p *Pipeline) overBudget(n *node, short *shortfall) {
	reason, limit := short.describe()
	switch short.owner {
	case p.root:
		p.outOfTaskBudget(n, machine.Resource(reason, fmt.Sprintf("The task reached its limit of %s. Its work is saved: resume it with a higher limit to go on.", limit)))
	case nil:
		p.failFrom(n, machine.Resource(reason, fmt.Sprintf("The %s reached its limit of %s. Its work is saved: resume the task to allow it as much again.", n.agent.GetName(), limit)))
	case p.race.node:
		p.outOfTaskBudget(n, nil) // It has a budget only while there is a result to go on with.
	default:
		p.giveUp(short.owner, machine.Logic(reason, fmt.Sprintf("The handoff %s used up its budget of %s.", short.owner.id, limit)))
	}
}

func (s *shortfall) describe() (reason, limit string) {
	switch s.meter {
	case meter.Tokens:
		return "quota_tokens", s.count("token")
	case meter.Cost:
		return "quota_cost", fmt.Sprintf("$%g", s.limit)
	case meter.Steps:
		return "quota_steps", s.count("step")
	case meter.Seconds:
		return "quota_duration", time.Duration(s.limit*float64(time.Second)).String() + " of working time"
	}
	tool, _ := meter.Tool(s.meter)
	return "quota_calls", s.count("call") + " of " + tool
}

func (s *shortfall) count(unit string) string {
	if s.limit != 1 {
		unit += "s"
	}
	return fmt.Sprintf("%.0f %s", s.limit, unit)
}
