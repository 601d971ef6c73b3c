package pipeline

import (
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Baseline returns what is known of how the checks do on the starting tree, or nil.
func (p *Pipeline) Baseline() *harnessv1.Baseline { return p.baselines[p.base().GetBaseSnapshot()] }

// lacksBaseline reports whether the suite has yet to run on the starting tree.
func (p *Pipeline) lacksBaseline() bool {
	return p.plan().GetSuite() != "" && p.Baseline().GetSuite() == ""
}

// BaselineRan answers RunBaseline, and tells the agents that are at work what fails already.
func (p *Pipeline) BaselineRan(baseline *harnessv1.Baseline) {
	p.Keep(baseline.GetSnapshot())
	p.emit(baseline)
	news := p.baselineNote()
	for _, s := range p.sessions {
		if s.active && news != "" {
			p.Send(s.name, s.node.agent.GetName(), &mailv1.Mail{Body: &mailv1.Mail_Notice{Notice: &harnessv1.NoticeQueued{Text: news}}})
		}
	}
}

func (p *Pipeline) baselineNote() string {
	text := section("What already failed on the starting tree, in `"+p.Baseline().GetSuite()+"`. Leave it unless the task is about it", bullets(p.Baseline().GetFailing())...)
	if p.Baseline().GetOutput() != "" {
		text += "\n\nNo test passed. The output ended with:\n" + p.Baseline().GetOutput()
	}
	if obstacle := p.Baseline().GetObstacle(); obstacle != "" {
		text += "\n\nThe sandbox seems to be the cause: " + obstacle + ". That is for the user to do. Do not change the code to get around it."
	}
	return text + section("Git-ignored files of the user's checkout that the sandbox does not have", bullets(p.Baseline().GetLeftOut())...)
}
