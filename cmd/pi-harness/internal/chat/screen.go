package chat

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// replayedLines is how much of a branch's history shows when it is opened.
	replayedLines = 400
	// leavingTime bounds the wait for the server when the user leaves.
	leavingTime = 10 * time.Second
	tickEvery   = 120 * time.Millisecond
)

// screen is the terminal's state. What is settled goes to the scrollback; below it is a small part that is redrawn.
type screen struct {
	ctx          context.Context
	send         func(tea.Msg)
	conversation *conversation
	library      Library
	page         page
	height       int

	feed       *feed
	transcript *transcript
	// replaying is set until the feed has caught up with the task as it was opened.
	replaying bool
	replayed  []string
	away      bool

	editor  textarea.Model
	history *history
	picker  *picker
	// files is listed afresh whenever an @ is typed.
	files fileNames

	jobs       []*job
	jobRunning bool
	// unprinted lines wait for those that are being printed, since commands run in no set order.
	unprinted []string
	printing  bool

	ticks     int
	ticking   bool
	busySince time.Time
	// interrupting is set from a Ctrl-C until the agent stops or reads a message.
	interrupting bool
	// warned is set by a Ctrl-C that had nothing to stop.
	warned                  bool
	leaving, counting, left bool
}

type (
	printed  struct{}
	tick     struct{}
	outage   struct{}
	timeIsUp struct{}
)

func newScreen(ctx context.Context, options Options) *screen {
	out := terminal.NewPrinter(options.Output)
	s := &screen{
		ctx: ctx, conversation: &conversation{Options: options}, library: options.Library, page: page{out, out.Width()},
		transcript: &transcript{}, editor: newEditor(), history: loadHistory(filepath.Join(options.StateDir, "history")),
	}
	s.print(s.page.prose("", terminal.Dim, "The agent works on a copy of "+options.Repository+". /apply brings its changes here, and /help lists the rest."))
	if problems := options.Library.problems; problems != nil {
		s.print(note(s.page, terminal.Yellow, "Left out: "+problems.Error()))
	}
	if options.Continue != nil {
		s.open(options.Continue)
	}
	if options.Message != "" {
		s.say(options.Message, steer)
	}
	return s
}

func (s *screen) Init() tea.Cmd { return s.awaitOutage }

func (s *screen) awaitOutage() tea.Msg {
	select {
	case <-s.conversation.Outages:
		return outage{}
	case <-s.ctx.Done():
		return nil
	}
}

func (s *screen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	var next tea.Cmd
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		s.page.width, s.height = max(message.Width, 20), message.Height
		s.editor.SetWidth(s.page.width)
	case tea.KeyPressMsg:
		next = s.press(message)
	case tea.PasteMsg:
		message.Content = strings.ReplaceAll(message.Content, "\t", shownTab)
		s.editor, next = s.editor.Update(message)
	case []feedItem:
		for _, item := range message {
			s.take(item)
		}
	case fileNames:
		s.files = message
	case jobDone:
		s.jobDone(message)
	case printed:
		s.printing = false
	case tick:
		s.ticks, s.ticking = s.ticks+1, false
	case outage:
		s.away, next = true, s.awaitOutage
	case timeIsUp:
		s.left = true
	default:
		s.editor, next = s.editor.Update(message)
	}
	return s, tea.Batch(next, s.nextJob(), s.flush(), s.keepTime())
}

func (s *screen) print(lines []string) { s.unprinted = append(s.unprinted, lines...) }

func (s *screen) showError(err error) {
	if err != nil {
		s.print(note(s.page, terminal.Red, s.conversation.Explain(err)))
	}
}

func (s *screen) flush() tea.Cmd {
	switch {
	case s.printing:
		return nil
	case len(s.unprinted) > 0:
		text := strings.Join(s.unprinted, "\n")
		s.printing, s.unprinted = true, nil
		return tea.Sequence(tea.Println(text), func() tea.Msg { return printed{} })
	case s.left:
		return tea.Quit
	}
	return nil
}

// keepTime turns the spinner only while there is something to wait for.
func (s *screen) keepTime() tea.Cmd {
	busy := s.activity() != ""
	if !busy {
		s.busySince = time.Time{}
	} else if s.busySince.IsZero() {
		s.busySince = time.Now()
	}
	switch {
	case s.leaving && !s.counting:
		s.counting = true
		return tea.Tick(leavingTime, func(time.Time) tea.Msg { return timeIsUp{} })
	case busy && !s.ticking:
		s.ticking = true
		return tea.Tick(tickEvery, func(time.Time) tea.Msg { return tick{} })
	}
	return nil
}

func (s *screen) taskID() string {
	if s.feed == nil {
		return ""
	}
	return s.feed.task.GetId()
}

// follow shows another task, or with nil none.
func (s *screen) follow(task *harnessv1.Task) {
	if s.feed != nil {
		s.feed.stop()
		s.interrupting = false
		heading := "A new conversation"
		if task != nil {
			heading = "Branch " + task.GetId()
		}
		s.print(note(s.page, terminal.Magenta, "── "+heading+" ──"))
	}
	s.feed, s.transcript, s.replayed = nil, &transcript{}, nil
	s.replaying = task != nil
	if task != nil {
		ctx, stop := context.WithCancel(s.ctx)
		s.feed = &feed{client: s.conversation.Client, task: task, stop: stop}
		go s.feed.run(ctx, s.send)
	}
}

func (s *screen) take(item feedItem) {
	if item.from != s.feed {
		return
	}
	s.away = false
	event := item.GetEvent()
	switch {
	case item.err != nil:
		s.replaying, s.transcript.activity = false, ""
		s.showError(item.err)
		return
	case event == nil:
		s.transcript.preview(item.GetPreview())
		return
	}
	lines := s.transcript.add(s.page, event, item.patch)
	if s.replaying {
		s.replayed = last(append(s.replayed, lines...), replayedLines)
		s.replaying = event.GetSeq() < s.feed.historyEnd()
		if !s.replaying {
			s.print(s.replayed)
			if from := s.feed.task.GetForkedFrom(); from != nil {
				s.print(note(s.page, terminal.Magenta, fmt.Sprintf("This branch left %s after step %d.", from.GetTaskId(), from.GetStep())))
			}
		}
		return
	}
	s.print(lines)
	switch origin := event.GetMessageUser().GetOrigin(); {
	case event.GetTaskEnd().GetResult() != nil:
		s.do("writing the branch", func(ctx context.Context, j *job) error {
			if err := j.await(ctx, func(task *harnessv1.Task) bool { return task.GetResult() != nil }); err != nil {
				return err
			}
			return j.Conclude(ctx, j.task, j.out)
		})
		s.interrupting = false
	case s.transcript.activity == "", origin == "steering", origin == "follow_up":
		s.interrupting = false
	case s.interrupting && event.GetStepBegin() != nil:
		// The interrupt came when there was no step to stop.
		s.interrupt()
	}
}

func (s *screen) printExitMessage() {
	out := s.page.like
	if len(s.jobs) > 0 && s.jobs[0].label == sending {
		out.Printf("%s\n", terminal.Yellow.Of("The server may not have got your last message. It is in the input history."))
	}
	if s.feed == nil {
		return
	}
	if s.transcript.activity != "" {
		out.Printf("The agent goes on working. ")
	}
	out.Printf("`pi-harness chat --continue` comes back to task %s.\n", s.taskID())
}
