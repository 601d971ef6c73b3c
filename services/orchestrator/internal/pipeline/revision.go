package pipeline

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// A task's work comes in revisions: the first result, and then each `continue` and `sync`, which are its follow-ups.
// They run one at a time, each as a tree of handoffs under a root of its own.

const (
	kindFirst    = harnessv1.RevisionKind_REVISION_KIND_FIRST
	kindContinue = harnessv1.RevisionKind_REVISION_KIND_CONTINUE
	kindSync     = harnessv1.RevisionKind_REVISION_KIND_SYNC
	kindRebase   = harnessv1.RevisionKind_REVISION_KIND_REBASE

	revisionQueued    = harnessv1.RevisionState_REVISION_STATE_QUEUED
	revisionRunning   = harnessv1.RevisionState_REVISION_STATE_RUNNING
	revisionDelivered = harnessv1.RevisionState_REVISION_STATE_DELIVERED
	revisionFailed    = harnessv1.RevisionState_REVISION_STATE_FAILED
	revisionCancelled = harnessv1.RevisionState_REVISION_STATE_CANCELLED
)

type revision struct {
	*harnessv1.Revision
	request *harnessv1.RevisionRequest
	// roots has one root for each time that it began.
	roots []*node
	// unpushed is its result, if that could not be pushed because the branch had moved.
	unpushed *harnessv1.Revision
}

// ReadBranch reads from the task's git source what a follow-up starts from: BranchRead.
type ReadBranch struct {
	// Revisions are the delivered ones, followed by the present one's own result if that could not be pushed.
	Revisions []*harnessv1.Revision
	Kind      harnessv1.RevisionKind
	Onto      string
}

// Key implements Effect.
func (ReadBranch) Key() string { return "read branch" }

func (p *Pipeline) inFollowUp() bool { return p.revision.GetKind() != kindFirst }

func (p *Pipeline) delivered() []*revision {
	return filter(p.revisions, func(r *revision) bool { return r.GetState() == revisionDelivered })
}

// inForce returns the revisions whose wishes hold: the delivered ones and the present one.
func (p *Pipeline) inForce() []*revision {
	return filter(p.revisions, func(r *revision) bool { return r.GetState() == revisionDelivered || r == p.revision })
}

// base returns the newest state of the branch, whose base is the starting tree that the task's result is compared with.
func (p *Pipeline) base() *harnessv1.BranchState {
	for _, r := range slices.Backward(p.inForce()) {
		if start := cmp.Or(r.GetStart(), r.unpushed.GetStart()); start != nil {
			return start
		}
	}
	return nil
}

// checks returns the user's and the configuration's checks, with those that follow-ups have added.
func (p *Pipeline) checks() []string {
	checks := slices.Clone(p.plan().GetAcceptance())
	for _, r := range p.inForce() {
		checks = union(checks, r.GetAcceptance())
	}
	return checks
}

// interactive reports whether the coder waits for a person's next message. In a follow-up it does not.
func (p *Pipeline) interactive() bool { return p.Spec.GetInteractive() && !p.inFollowUp() }

func (p *Pipeline) pushes() bool {
	return p.Spec.GetSource().GetGit().GetPush() || slices.ContainsFunc(p.inForce(), func(r *revision) bool { return r.request.GetPush() })
}

func statuses(revisions []*revision) (all []*harnessv1.Revision) {
	for _, r := range revisions {
		all = append(all, proto.CloneOf(r.Revision))
	}
	return all
}

// beginQueued begins the next follow-up of a task that has ended, if it has a result to build on.
func (p *Pipeline) beginQueued() {
	i := slices.IndexFunc(p.revisions, func(r *revision) bool { return r.GetState() == revisionQueued })
	if i >= 0 && p.Finished() && len(p.delivered()) > 0 {
		p.begin(&harnessv1.RevisionBegin{Number: p.revisions[i].GetNumber()})
	}
}

// begin drops whatever a failed or cancelled follow-up has left open.
func (p *Pipeline) begin(begin *harnessv1.RevisionBegin) {
	event := machine.EventOf(begin)
	event.Routing = &harnessv1.Routing{}
	for _, n := range p.nodes {
		if !n.settled() {
			event.Routing.Transitions = append(event.Routing.Transitions, n.move(toDrop))
		}
	}
	p.emitEvent(event)
}

// readBranch finds what the follow-up starts from: in the git source, in its request, or else in the last result.
func (p *Pipeline) readBranch() []Effect {
	delivered, request := statuses(p.delivered()), p.revision.request
	last := delivered[len(delivered)-1]
	switch git := p.Spec.GetSource().GetGit(); {
	case git != nil:
		read := ReadBranch{Revisions: delivered, Kind: request.GetKind(), Onto: cmp.Or(request.GetOnto(), p.base().GetBaseRef(), git.GetRef(), "HEAD")}
		if p.revision.unpushed != nil {
			read.Revisions = append(read.Revisions, p.revision.unpushed)
		}
		return []Effect{read}
	case request.GetBranch() == nil:
		p.BranchRead(&harnessv1.BranchState{Revision: last.GetNumber()})
	case request.GetBranch().GetRevision() != last.GetNumber():
		p.Fail(machine.Fatal("branch_outdated", "Another follow-up was delivered after this one read the branch. Ask for it again."))
	default:
		p.BranchRead(proto.CloneOf(request.GetBranch()))
	}
	return nil
}

// BranchRead answers ReadBranch. The files go straight to verification unless there is work for a coder.
func (p *Pipeline) BranchRead(branch *harnessv1.BranchState) {
	if branch.GetCommit() == "" {
		delivered := p.delivered()
		branch.Snapshot = delivered[len(delivered)-1].GetSnapshot()
	}
	if branch.GetBaseCommit() == "" {
		branch.BaseCommit, branch.BaseSnapshot = p.base().GetBaseCommit(), p.base().GetBaseSnapshot()
	}
	branch.BaseRef = cmp.Or(branch.GetBaseRef(), p.base().GetBaseRef())
	p.keepBranch(branch)
	event := machine.EventOf(branch)
	event.Routing = &harnessv1.Routing{}
	if len(branch.GetConflicts()) == 0 && !p.revision.hasNewRequest() {
		event.Routing.Transitions = []*harnessv1.Transition{p.root.move(toVerify)}
	}
	p.emitEvent(event)
}

// hasNewRequest reports whether the follow-up has words that no coder has acted on yet.
func (r *revision) hasNewRequest() bool { return r.GetKind() == kindContinue && r.unpushed == nil }

func (p *Pipeline) keepBranch(branch *harnessv1.BranchState) {
	p.Keep(branch.GetSnapshot())
	p.Keep(branch.GetBaseSnapshot())
	p.Keep(branch.GetMergedSnapshot())
}

// planFollowUp hands the files to the coder, and then to those who judged the first result after its last change.
func (p *Pipeline) planFollowUp(evidence string) {
	agent, continues := p.repairer(p.root)
	if agent == "" {
		p.Fail(machine.Logic("no_agent", "No agent of this pipeline can change files."))
		return
	}
	stages := []*harnessv1.Handoff{{Id: "follow-up", To: agent, Spec: p.followUpBrief(evidence)}}
	for _, stage := range p.plan().GetStages() {
		switch as := (&node{agent: p.plan().GetAgents()[stage.GetTo()]}); {
		case as.mayChange():
			stages = stages[:1]
		case as.judges():
			stage = proto.CloneOf(stage)
			stage.After = []string{stages[len(stages)-1].GetId()}
			stages = append(stages, stage)
		}
	}
	p.emitFor(p.root, &harnessv1.HandoffPlan{
		Purpose: forPipeline, Handoffs: stages, Snapshot: p.root.files, Continues: continues, Conflicts: p.revision.GetStart().GetConflicts(),
	})
}

func (p *Pipeline) addRevision(request *harnessv1.RevisionRequest, at time.Time) {
	r := &revision{request: request, Revision: &harnessv1.Revision{
		Number: int32(len(p.revisions) + 1), Kind: request.GetKind(), State: revisionQueued, Text: machine.Clip(request.GetText(), statusBytes),
		Acceptance: request.GetAcceptance(), RequestId: request.GetRequestId(), By: request.GetBy(), CreateTime: timestamppb.New(at),
	}}
	p.revisions = append(p.revisions, r)
}

// applyBegin gives the follow-up a root of its own, and the task's limits anew.
func (p *Pipeline) applyBegin(eventID string, begin *harnessv1.RevisionBegin) {
	r := p.revisions[begin.GetNumber()-1]
	// The stages' own checks still hold. Those that agents added for their handoffs may be just what is to change.
	root := &node{state: pending{}, handoff: &harnessv1.Handoff{}, eventID: eventID, previous: p.root}
	for _, stage := range p.plan().GetStages() {
		root.handoff.Acceptance = union(root.handoff.Acceptance, stage.GetAcceptance())
		root.handoff.Artifacts = union(root.handoff.Artifacts, stage.GetArtifacts())
	}
	if !is[accepted](p.root) {
		root.previous, p.root.state = p.root.previous, dropped{}
	}
	if begin.GetUnpushed() == nil {
		p.limits, p.clock, p.deadline, p.unread = overlaid(p.limits, r.request.GetLimits()), 0, time.Time{}, nil
		for _, s := range p.sessions {
			s.baseline, s.earlier = s.end, s.end
		}
	}
	r.State, r.Start, r.unpushed, r.roots = revisionRunning, nil, begin.GetUnpushed(), append(r.roots, root)
	p.revision, p.root, p.byID[""] = r, root, root
	p.Ended, p.pushed, p.verified, p.losses = nil, nil, nil, 0
}

func (p *Pipeline) applyBranch(branch *harnessv1.BranchState) {
	files := cmp.Or(branch.GetMergedSnapshot(), branch.GetSnapshot())
	p.revision.Start, p.root.input, p.root.files, p.losses = branch, files, files, 0
}

func (p *Pipeline) applyEnd(end *harnessv1.TaskEnd, at time.Time) {
	p.Ended, p.halt = end, nil
	clear(p.waits)
	r := p.revision
	switch end.GetState() {
	case harnessv1.TaskState_TASK_STATE_SUCCEEDED:
		p.result = end.GetResult()
		r.Revision = proto.CloneOf(cmp.Or(end.GetRevision(), r.withResult(p.result)))
		r.State, r.CommitMessage = revisionDelivered, cmp.Or(r.GetCommitMessage(), p.Spec.GetGoal())
		r.PushedCommit = p.pushed.GetCommit()
	case harnessv1.TaskState_TASK_STATE_FAILED:
		r.State, r.Failure = revisionFailed, end.GetFailure()
	case harnessv1.TaskState_TASK_STATE_CANCELLED:
		r.State = revisionCancelled
		p.cancelQueued()
	default:
		return
	}
	r.EndTime = timestamppb.New(at)
}

func (p *Pipeline) cancelQueued() {
	for _, r := range p.revisions {
		if r.GetState() == revisionQueued {
			r.State = revisionCancelled
		}
	}
}

func (r *revision) withResult(result *harnessv1.Result) *harnessv1.Revision {
	status := proto.CloneOf(r.Revision)
	status.Snapshot, status.Verified, status.Verdict = result.GetVerification().GetSnapshot(), result.GetVerified(), result.GetVerdict()
	status.Summary, status.CommitMessage = machine.Clip(result.GetSummary(), longestBody), result.GetCommitMessage()
	return status
}
