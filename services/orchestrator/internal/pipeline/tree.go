package pipeline

import (
	"slices"

	"github.com/piharness/pi-harness/internal/core/history"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

// failure returns why the handoff failed, or nil.
func (n *node) failure() *harnessv1.Failure {
	state, _ := n.state.(failed)
	return state.failure
}

// failedHelper returns why the helper that the handoff waits for has failed, or nil.
func (n *node) failedHelper() *harnessv1.Failure {
	if state, ok := n.state.(repairing); ok {
		return state.helper.failure()
	}
	return nil
}

func (b *batch) firstFailure() *harnessv1.Failure {
	if i := slices.IndexFunc(b.nodes, is[failed]); i >= 0 {
		return b.nodes[i].failure()
	}
	return nil
}

// isGroup reports whether the handoff has no agent of its own: it is the root, a race or an attempt.
func (n *node) isGroup() bool { return n.agent == nil }

func (n *node) writes() bool { return n.agent.GetPolicy().GetWrites() }

// judges reports whether the handoff ends in a verdict, which holds only for the files that it was given on.
func (n *node) judges() bool {
	return n.agent.GetReviews() || n.agent.GetRuntime() == history.RuntimePerson
}

// mayChange reports whether the handoff's result can differ from what it was given.
func (n *node) mayChange() bool {
	return n.isGroup() || n.writes() || len(n.agent.GetDelegatesTo()) > 0
}

func (n *node) children() []*node {
	var children []*node
	for _, b := range n.batches {
		children = append(children, b.nodes...)
	}
	return children
}

// delegation returns the newest batch that the pipeline or the handoff's own agent made.
func (n *node) delegation() *batch {
	for _, b := range slices.Backward(n.batches) {
		if purpose := b.plan.GetPurpose(); purpose == forDelegation || purpose == forPipeline {
			return b
		}
	}
	return nil
}

func (n *node) within(ancestor *node) bool {
	for ; n != nil; n = n.parent {
		if n == ancestor {
			return true
		}
	}
	return false
}

// depth counts the delegations above the handoff.
func (n *node) depth() int32 {
	var depth int32
	for ; n.parent != nil; n = n.parent {
		if n.batch.plan.GetPurpose() == forDelegation {
			depth++
		}
	}
	return depth
}

// upstream returns the siblings whose results the handoff starts from, directly or not, in their declared order.
func (n *node) upstream() []*node {
	if n.batch == nil {
		return nil
	}
	seen := map[*node]bool{}
	var visit func(*node)
	visit = func(from *node) {
		for _, before := range from.after {
			if !seen[before] {
				seen[before] = true
				visit(before)
			}
		}
	}
	visit(n)
	return filter(n.batch.nodes, func(sibling *node) bool { return seen[sibling] })
}

// withAccepted returns the handoff and its accepted descendants.
func (n *node) withAccepted() []*node {
	all := []*node{n}
	for _, child := range n.children() {
		if is[accepted](child) && child.inParentsFiles() {
			all = append(all, child.withAccepted()...)
		}
	}
	return all
}

// behind returns every handoff whose work is in this one's files, as far up as its own batch.
func (n *node) behind() []*node {
	var all []*node
	for _, before := range n.upstream() {
		all = append(all, before.withAccepted()...)
	}
	return append(all, n.withAccepted()...)
}

// last reports whether the handoff's files will hold everything that its batch changes.
func (n *node) last() bool {
	if n.batch.plan.GetPurpose() == forConflict {
		return false
	}
	upstream := n.upstream()
	return n.isAttempt() || !slices.ContainsFunc(n.batch.nodes, func(sibling *node) bool {
		return sibling != n && sibling.mayChange() && !slices.Contains(upstream, sibling)
	})
}

// ends returns those of the handoffs that none of the others starts from.
func ends(nodes []*node) []*node {
	covered := map[*node]bool{}
	for _, n := range nodes {
		for _, before := range n.upstream() {
			covered[before] = true
		}
	}
	return filter(nodes, func(n *node) bool { return !covered[n] })
}

// base returns the snapshot that the files and the next result have most in common.
func (m merging) base() string {
	theirs := m.queue[0].upstream()
	shared := func(nodes []*node) bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return !slices.Contains(theirs, n) || !slices.Contains(m.merged, n) })
	}
	base, size := m.batch.plan.GetSnapshot(), 0
	for _, n := range m.batch.nodes {
		if !is[accepted](n) {
			continue
		}
		upstream := n.upstream()
		if len(upstream) > size && shared(upstream) {
			base, size = n.input, len(upstream)
		}
		if through := append(upstream, n); len(through) > size && shared(through) {
			base, size = n.files, len(through)
		}
	}
	return base
}
