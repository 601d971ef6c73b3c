package chat

import (
	"context"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// job is one thing that the user asked for and that needs the server. Jobs run off the screen's goroutine, one at a time.
type job struct {
	*conversation
	label string
	work  func(context.Context, *job) error
	// lastStep is the newest finished step when the job began.
	lastStep int32
	editsSeen
	out *terminal.Printer
	// then runs on the screen's goroutine once the job is done.
	then func()
	// stop is set for a job that Ctrl-C ends.
	stop func()
}

type jobDone struct {
	task   *harnessv1.Task
	output string
	err    error
}

func (s *screen) do(label string, work func(context.Context, *job) error) {
	s.jobs = append(s.jobs, &job{conversation: s.conversation, label: label, work: work})
}

// nextJob waits for a branch's history, so that a job knows its newest step.
func (s *screen) nextJob() tea.Cmd {
	if s.jobRunning || len(s.jobs) == 0 || s.replaying {
		return nil
	}
	s.jobRunning = true
	j, output := s.jobs[0], &strings.Builder{}
	j.lastStep, j.out = s.transcript.lastStep, s.page.like.Into(output, s.page.width)
	j.editsSeen = s.transcript.editsSeen
	return func() tea.Msg {
		err := j.work(s.ctx, j)
		return jobDone{j.task, output.String(), err}
	}
}

func (s *screen) jobDone(done jobDone) {
	j := s.jobs[0]
	s.jobs, s.jobRunning = s.jobs[1:], false
	s.print(spaced(s.page.fit(done.output)))
	s.showError(done.err)
	if done.task.GetId() != s.taskID() {
		s.follow(done.task)
	}
	if j.then != nil {
		j.then()
	}
}
