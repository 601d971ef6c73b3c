package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/tools/skill"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type slashCommand struct {
	name, arguments, does string
	run                   func(s *screen, arguments string) error
}

func commands() []slashCommand {
	return []slashCommand{
		{"apply", "[all]", "bring the agent's changes into your working tree, keeping your own edits", (*screen).apply},
		{"diff", "", "show all that the agent has changed", (*screen).diff},
		{"finish", "", "run the checks, and leave the verified result on a git branch", (*screen).finish},
		{"fork", "", "go back to an earlier message and its files, on a new branch", (*screen).fork},
		{"tree", "", "move between this conversation's branches", (*screen).tree},
		{"compact", "[FOCUS]", "replace the older messages with a summary", (*screen).compact},
		{"model", "[NAME]", "switch to another configured model", (*screen).model},
		{"skill", "[NAME [TEXT]]", "have the agent follow a skill", (*screen).skill},
		{"new", "", "start another conversation, from the working tree as it is now", (*screen).startOver},
		{"resume", "", "go back to an older conversation in this checkout", (*screen).resume},
		{"help", "", "list the commands and keys", (*screen).help},
		{"quit", "", "leave; `pi-harness chat --continue` comes back", (*screen).quit},
	}
}

func (s *screen) commands() []slashCommand {
	all := commands()
	for _, own := range s.library.commands {
		all = append(all, slashCommand{own.name, "", own.Description, func(s *screen, arguments string) error {
			s.say(own.expand(arguments), steer)
			return nil
		}})
	}
	return all
}

func firstWord(text string) (word, rest string) {
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

// isCommand tells a command from a message that starts with a path.
func isCommand(text string) bool {
	word, _ := firstWord(text)
	return strings.LastIndex(word, "/") == 0
}

func (s *screen) command(line string) error {
	name, arguments := firstWord(line[1:])
	for _, command := range s.commands() {
		if command.name == name {
			return command.run(s, arguments)
		}
	}
	return fmt.Errorf("there is no command /%s: /help lists them, and a space before the slash makes it a message", name)
}

// completions lists the commands whose names start as the one being typed.
func (s *screen) completions() []slashCommand {
	typed, isName := strings.CutPrefix(s.editor.Value(), "/")
	return slices.DeleteFunc(s.commands(), func(c slashCommand) bool { return !isName || !strings.HasPrefix(c.name, typed) })
}

func commandTable(out *terminal.Printer, commands []slashCommand) {
	var rows [][]terminal.Span
	for _, c := range commands {
		rows = append(rows, []terminal.Span{terminal.Cyan.Of("/" + c.name + " " + c.arguments), terminal.Dim.Of(c.does)})
	}
	out.Table("  ", rows)
}

func (s *screen) help(string) error {
	s.print(spaced(s.page.draw(func(out *terminal.Printer) { commandTable(out, s.commands()) })))
	s.print(note(s.page, terminal.Dim, "Enter sends, and steers an agent that is working. Alt-Enter queues a follow-up for when it is done. "+
		"Ctrl-J starts a new line. ↑ and ↓ recall. Tab completes a /command or an @file, and @ attaches an image. !COMMAND runs in your checkout. "+
		"Ctrl-C or Esc stops the step. Ctrl-D leaves."))
	return nil
}

func (s *screen) apply(argument string) error {
	if argument != "" && argument != "all" {
		return errors.New("/apply takes `all` or nothing")
	}
	s.do("applying", func(ctx context.Context, j *job) error { return j.apply(ctx, argument == "all") })
	return nil
}

func (s *screen) diff(string) error {
	s.do("comparing", func(ctx context.Context, j *job) error { return j.showDiff(ctx, j.lastStep, j.out) })
	return nil
}

func (s *screen) finish(string) error {
	return s.control(&harnessv1.SteerTaskRequest{Mode: harnessv1.SteeringMode_STEERING_MODE_FINISH})
}

func (s *screen) compact(focus string) error {
	return s.control(&harnessv1.SteerTaskRequest{Mode: harnessv1.SteeringMode_STEERING_MODE_COMPACT, Text: focus})
}

func (s *screen) control(request *harnessv1.SteerTaskRequest) error {
	if s.transcript.lastStep == 0 {
		return errNoStep
	}
	s.do(sending, func(ctx context.Context, j *job) error { return j.steer(ctx, request) })
	return nil
}

func (s *screen) model(name string) error {
	s.do("asking the server", func(ctx context.Context, j *job) error {
		about, err := retryCall(ctx, j.Client.Access.GetServer, &harnessv1.GetServerRequest{})
		switch models := about.GetModels(); {
		case err != nil:
			return err
		case name == "" && len(models) > 0:
			j.then = func() {
				at := max(0, slices.Index(models, s.transcript.model.GetName()))
				s.picker = &picker{title: "Switch to which model?", items: models, at: at, choose: func(i int) { s.showError(s.model(models[i])) }}
			}
			return nil
		case !slices.Contains(models, name):
			return fmt.Errorf("there is no model %q: harness.yaml has %s", name, render.Some(models))
		}
		err = j.switchModel(ctx, name, j.lastStep)
		if err == nil && j.task == nil {
			j.out.Printf("The conversation will use %s.\n", name)
		}
		return err
	})
	return nil
}

func (s *screen) skill(arguments string) error {
	skills := s.library.skills
	name, request := firstWord(arguments)
	if i := slices.IndexFunc(skills, func(s skill.Skill) bool { return s.Name == name }); i >= 0 {
		s.say(invocation(skills[i], request), steer)
		return nil
	}
	switch {
	case len(skills) == 0:
		return errors.New("there are no skills: add one as skills/NAME/SKILL.md in the data folder, or under .agents in the repository")
	case name != "":
		return fmt.Errorf("there is no skill %q: /skill lists them", name)
	}
	s.picker = &picker{title: "Which skill?", choose: func(i int) { s.editor.SetValue("/skill " + skills[i].Name + " ") }}
	for _, found := range skills {
		s.picker.items = append(s.picker.items, found.Name+": "+found.Description)
	}
	return nil
}

func (s *screen) fork(string) error {
	points := slices.Clone(s.transcript.turns)
	if s.transcript.atAnswer && s.transcript.lastStep > 0 {
		points = append(points, turn{after: s.transcript.lastStep})
	}
	if len(points) == 0 {
		return errNotStarted
	}
	s.picker = &picker{title: "Go back to just before which message?", at: len(points) - 1, choose: func(i int) {
		s.editor.SetValue(safe(abridged(points[i].text)))
		s.do("forking", func(ctx context.Context, j *job) error {
			if points[i].after == 0 {
				return j.moveTo(ctx, nil)
			}
			return j.fork(ctx, &harnessv1.ForkTaskRequest{Step: points[i].after})
		})
	}}
	for _, point := range points {
		if point.text == "" {
			point.text = "(your next one)"
		}
		s.picker.items = append(s.picker.items, abridged(point.text))
	}
	return nil
}

func (s *screen) tree(string) error {
	s.do("asking the server", func(ctx context.Context, j *job) error {
		branches, err := j.branches(ctx)
		if err != nil || len(branches) == 0 {
			return err
		}
		list := &picker{title: "Move to which branch?", choose: func(i int) { s.open(branches[i].task) }}
		for i, b := range branches {
			list.items = append(list.items, b.String())
			if b.task.GetId() == j.task.GetId() {
				list.at = i
			}
		}
		j.then = func() { s.picker = list }
		return nil
	})
	return nil
}

func (s *screen) resume(string) error {
	s.do("asking the server", func(ctx context.Context, j *job) error {
		tasks, err := conversations(ctx, j.Client, j.Repository)
		if err != nil || len(tasks) == 0 {
			return cmp.Or(err, errNotStarted)
		}
		list := &picker{title: "Go back to which conversation?", choose: func(i int) { s.open(tasks[i]) }}
		for _, task := range tasks {
			list.items = append(list.items, task.GetUpdateTime().AsTime().Local().Format("Jan _2 15:04")+"  "+task.GetGoal())
		}
		j.then = func() { s.picker = list }
		return nil
	})
	return nil
}

func (s *screen) startOver(string) error {
	s.open(nil)
	return nil
}

func (s *screen) open(task *harnessv1.Task) {
	s.do("opening", func(ctx context.Context, j *job) error { return j.moveTo(ctx, task) })
}

func (s *screen) quit(string) error {
	s.leaving = true
	s.do("leaving", func(ctx context.Context, j *job) error {
		j.then = func() { s.left = true }
		return j.rest(ctx)
	})
	return nil
}
