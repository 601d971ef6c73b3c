package pipeline

import (
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// applyDecision ends a wait. Packages that it approves are the whole task's from then on, checks included.
func (p *Pipeline) applyDecision(decision *harnessv1.Decision) {
	for name, waits := range p.waits {
		i := slices.IndexFunc(waits, func(w *harnessv1.Wait) bool { return w.GetId() == decision.GetWaitId() })
		if i < 0 {
			continue
		}
		if decision.GetApproved() {
			p.packages = slices.Concat(p.packages, waits[i].GetPackages())
		}
		p.waits[name] = slices.Delete(slices.Clone(waits), i, i+1)
	}
}
