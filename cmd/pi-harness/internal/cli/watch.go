package cli

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	watchEvery  = time.Second
	watchedLive = 1000
	watchedPast = 100
)

func watchCommand(a *app) *cobra.Command {
	var target string
	command := a.onServer(&cobra.Command{
		Use:   "watch",
		Short: "Watch all tasks live, and pause, resume, approve, reject or cancel them",
		Long:  "Watch all tasks live, with their health: under 60 needs attention now, over 85 is healthy. Off a terminal it prints them once.",
		Args:  cobra.NoArgs,
		// An open window must not undo `server stop`.
		PreRunE: func(*cobra.Command, []string) error {
			_, err := a.dial(false)
			return err
		},
	}, func(ctx context.Context, server *server, _ []string) error {
		measureSLA, err := newSLAMeter(target)
		if err != nil {
			return err
		}
		tasks, err := server.watchedTasks(ctx)
		if err != nil {
			return err
		}
		if a.json || !terminal.IsTerminal(a.stdin) || !a.out.IsTerminal() {
			return a.answer(&harnessv1.ListTasksResponse{Tasks: tasks}, func() {
				render.SLA(a.out, measureSLA(tasks))
				a.out.Table("", taskRows(tasks))
			})
		}
		return a.fullScreen(ctx, &watchScreen{ctx: ctx, out: a.out, server: server, measureSLA: measureSLA, tasks: tasks})
	})
	addSLAFlag(command.Flags(), &target)
	return command
}

// watchedTasks lists the tasks that have not ended, and then the latest that have.
func (s *server) watchedTasks(ctx context.Context) ([]*harnessv1.Task, error) {
	live, err := gather.Tasks(ctx, s.Tasks, &harnessv1.ListTasksRequest{States: []harnessv1.TaskState{
		harnessv1.TaskState_TASK_STATE_QUEUED, harnessv1.TaskState_TASK_STATE_RUNNING,
		harnessv1.TaskState_TASK_STATE_WAITING, harnessv1.TaskState_TASK_STATE_PAUSED,
	}}, watchedLive)
	if err != nil {
		return nil, err
	}
	latest, err := gather.Tasks(ctx, s.Tasks, &harnessv1.ListTasksRequest{}, watchedPast)
	return append(live, slices.DeleteFunc(latest, func(task *harnessv1.Task) bool {
		return !task.GetState().Ended() || indexOfTask(live, task.GetId()) >= 0
	})...), err
}

func indexOfTask(tasks []*harnessv1.Task, id string) int {
	return slices.IndexFunc(tasks, func(task *harnessv1.Task) bool { return task.GetId() == id })
}

// watchScreen is the live list. An action that cannot be undone waits for a y, and then goes to the task
// and the wait that the question showed, however the list has moved since.
type watchScreen struct {
	ctx        context.Context
	out        *terminal.Printer
	server     *server
	measureSLA slaMeter

	tasks         []*harnessv1.Task
	selected      int
	question      *watchAction
	notice        string
	trouble       error
	width, height int
}

type watchAction struct {
	verb string
	task *harnessv1.Task
	wait *harnessv1.Wait
}

type (
	watchRefresh struct {
		tasks []*harnessv1.Task
		err   error
	}
	watchNotice string
)

func (w *watchScreen) Init() tea.Cmd { return w.refresh() }

func (w *watchScreen) refresh() tea.Cmd {
	return tea.Tick(watchEvery, func(time.Time) tea.Msg {
		tasks, err := w.server.watchedTasks(w.ctx)
		return watchRefresh{tasks, err}
	})
}

func (w *watchScreen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		w.width, w.height = message.Width, message.Height
	case watchRefresh:
		w.trouble = message.err
		if message.err == nil {
			w.selected, w.tasks = max(0, indexOfTask(message.tasks, w.task().GetId())), message.tasks
		}
		return w, w.refresh()
	case watchNotice:
		w.notice = string(message)
	case tea.KeyPressMsg:
		return w, w.press(message.String())
	}
	return w, nil
}

func (w *watchScreen) task() *harnessv1.Task {
	if len(w.tasks) == 0 {
		return nil
	}
	return w.tasks[w.selected]
}

func (w *watchScreen) press(key string) tea.Cmd {
	question, task := w.question, w.task()
	w.question, w.notice = nil, ""
	switch {
	case key == "ctrl+c", key == "q" && question == nil:
		return tea.Quit
	case question != nil && key == "y":
		return w.act(*question)
	case question != nil, task == nil:
	case key == "down", key == "j":
		w.selected = min(w.selected+1, len(w.tasks)-1)
	case key == "up", key == "k":
		w.selected = max(w.selected-1, 0)
	case key == "p":
		return w.act(watchAction{verb: "pause", task: task})
	case key == "r":
		return w.act(watchAction{verb: "resume", task: task})
	case key == "c":
		w.question = &watchAction{verb: "cancel", task: task}
	case (key == "a" || key == "x") && len(insight.Approvals(task.GetWaits())) == 0:
		w.notice = "This task is not waiting for an approval."
	case key == "a", key == "x":
		question = &watchAction{verb: map[string]string{"a": "approve", "x": "reject"}[key], task: task, wait: insight.Approvals(task.GetWaits())[0]}
		if key == "a" && len(w.footer(question)) > w.height {
			w.notice = "The call is too long to show here: read it with `pi-harness show " + task.GetId() + "`."
		} else {
			w.question = question
		}
	}
	return nil
}

func (w *watchScreen) act(action watchAction) tea.Cmd {
	return func() tea.Msg {
		var err error
		switch id := action.task.GetId(); action.verb {
		case "pause":
			_, err = w.server.Tasks.PauseTask(w.ctx, &harnessv1.PauseTaskRequest{Id: id})
		case "resume":
			_, err = w.server.Tasks.ResumeTask(w.ctx, &harnessv1.ResumeTaskRequest{Id: id})
		case "cancel":
			_, err = w.server.Tasks.CancelTask(w.ctx, &harnessv1.CancelTaskRequest{Id: id})
		default:
			_, err = w.server.decide(w.ctx, action.verb == "approve", &harnessv1.DecideRequest{Id: id, WaitId: action.wait.GetId()})
		}
		if err != nil {
			return watchNotice(plainMessage(err))
		}
		return watchNotice("Sent " + action.verb + " to task " + action.task.GetId() + ".")
	}
}

func (w *watchScreen) View() tea.View {
	footer := w.footer(w.question)
	body := drawn(w.out, w.width, func(out *terminal.Printer) {
		const headings = 2
		render.SLA(out, w.measureSLA(w.tasks))
		room := max(1, w.height-len(footer)-headings)
		first := max(0, w.selected-room+1)
		rows := taskRows(w.tasks[first:min(first+room, len(w.tasks))])
		for i, row := range rows {
			marker := terminal.Plain.Of("")
			if len(w.tasks) > 0 && i-1 == w.selected-first {
				marker, row[0].Style = terminal.Bold.Of(">"), terminal.Reverse
			}
			rows[i] = slices.Insert(row, 0, marker)
		}
		out.Table("", rows)
	})
	return screenOf(w.height, body, footer)
}

func (w *watchScreen) footer(question *watchAction) []string {
	return drawn(w.out, w.width, func(out *terminal.Printer) {
		out.Printf("\n")
		if question != nil {
			if question.wait != nil {
				render.Wait(out, question.wait)
			}
			out.Printf("%s\n", terminal.Bold.Of("Press y to "+question.verb+" (task "+question.task.GetId()+"), or any other key not to."))
			return
		}
		render.Activity(out, w.task())
		if w.trouble != nil {
			out.Printf("%s\n", terminal.Red.Of("Lost the server: "+plainMessage(w.trouble)))
		}
		out.Block("", terminal.Yellow.Of(w.notice))
		out.Printf("%s\n", terminal.Dim.Of("↑↓ select  p pause  r resume  a approve  x reject  c cancel  q quit"))
	})
}
