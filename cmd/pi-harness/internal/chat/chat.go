// Package chat is the interactive terminal: a conversation with one agent, held through the public API.
//
// A conversation is an interactive task, and each of its branches is a fork. All that is on the screen is a fold of
// that task's journal, so leaving, or losing the server, loses nothing. Everything that a model, a tool or a
// repository wrote reaches the screen through cmd/pi-harness/internal/terminal.
package chat

import (
	"context"
	"io"
	"os/signal"
	"syscall"

	tea "charm.land/bubbletea/v2"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Options are what a chat needs of the command line.
type Options struct {
	Client *piharness.Client
	// Outages gets the errors that the client is waiting out.
	Outages <-chan error
	// Repository is the top of the user's checkout, and StateDir a private folder for what the chat remembers.
	Repository, StateDir string
	Library              Library
	// FromWorkingTree is set unless new conversations start from a commit.
	FromWorkingTree bool
	// Spec is what each new conversation is submitted with, less its goal.
	Spec *harnessv1.TaskSpec
	// Continue is the task to go on with, and Message the first thing to say. Both may be left out.
	Continue *harnessv1.Task
	Message  string

	// Submit uploads the checkout and creates a task. Conclude reports one that succeeded and writes its branch.
	Submit   func(context.Context, *harnessv1.TaskSpec, *terminal.Printer) (*harnessv1.Task, error)
	Conclude func(context.Context, *harnessv1.Task, *terminal.Printer) error
	// Explain puts an error into words for a person.
	Explain func(error) string

	Input  io.Reader
	Output io.Writer
}

// Run holds the conversation until the user leaves, the terminal closes or ctx ends.
func Run(ctx context.Context, options Options) error {
	ctx, cancel := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer cancel()
	s := newScreen(ctx, options)
	program := tea.NewProgram(s, tea.WithContext(ctx), tea.WithInput(options.Input), tea.WithOutput(options.Output), tea.WithoutSignalHandler())
	s.send = program.Send
	_, err := program.Run()
	if !s.leaving && s.feed != nil {
		// A task left waiting would count as work in progress for ever. A job may still hold the screen's conversation.
		last, stop := context.WithTimeout(context.WithoutCancel(ctx), leavingTime)
		defer stop()
		_ = (&conversation{Options: options, task: &harnessv1.Task{Id: s.taskID()}}).rest(last) // Nobody is left to tell.
	}
	s.printExitMessage()
	return err
}
