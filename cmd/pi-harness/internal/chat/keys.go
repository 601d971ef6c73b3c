package chat

import (
	"context"
	"strings"

	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	steer    = harnessv1.SteeringMode_STEERING_MODE_UNSPECIFIED
	followUp = harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP

	sending    = "sending"
	editorRows = 8
	// shownTab stands for a tab in the editor, which would turn a real one into spaces.
	shownTab = "␉"
)

func newEditor() textarea.Model {
	editor := textarea.New()
	editor.ShowLineNumbers, editor.DynamicHeight, editor.MaxHeight, editor.MaxContentHeight = false, true, editorRows, 1<<30
	editor.KeyMap.InsertNewline.SetKeys("ctrl+j", "shift+enter")
	editor.SetStyles(textarea.Styles{})
	editor.SetVirtualCursor(false)
	editor.SetPromptFunc(2, func(at textarea.PromptInfo) string {
		if at.LineNumber == 0 {
			return "> "
		}
		return "  "
	})
	editor.SetHeight(1)
	editor.Focus()
	return editor
}

func (s *screen) press(key tea.KeyPressMsg) (next tea.Cmd) {
	name, typed, warned := key.String(), s.editor.Value(), s.warned
	s.warned = false
	working := (s.transcript.activity != "" || len(s.jobs) > 0 && s.jobs[0].label == sending) && !s.interrupting
	row := s.editor.LineInfo()
	switch {
	case s.leaving:
		s.left = s.left || name == "ctrl+c"
	case s.picker != nil:
		if s.picker.press(name) {
			s.picker = nil
		}
	case len(s.jobs) > 0 && s.jobs[0].stop != nil && (name == "ctrl+c" || name == "esc"):
		s.jobs[0].stop()
	case working && (name == "ctrl+c" || name == "esc"):
		s.interrupt()
	case name == "ctrl+c" && typed != "":
		s.editor.Reset()
	case name == "ctrl+c" && !warned:
		s.warned = true
	case name == "ctrl+c", name == "ctrl+d" && typed == "":
		s.showError(s.quit(""))
	case name == "ctrl+z":
		return tea.Suspend
	case name == "enter":
		s.enter(typed, steer)
	case name == "alt+enter":
		s.enter(typed, followUp)
	case name == "tab":
		if fitting := s.completions(); len(fitting) > 0 {
			s.editor.SetValue("/" + safe(fitting[0].name) + " ")
		} else if files := s.files.matching(typed); len(files) > 0 {
			s.editor.SetValue(completeMention(typed, safe(files[0])))
		}
	case name == "up" && s.editor.Line() == 0 && row.RowOffset == 0:
		s.editor.SetValue(s.history.move(1, typed))
	case name == "down" && s.editor.Line() == s.editor.LineCount()-1 && row.RowOffset == row.Height-1:
		s.editor.SetValue(s.history.move(-1, typed))
	default:
		s.editor, next = s.editor.Update(key)
		if name == "@" {
			next = tea.Batch(next, func() tea.Msg { return listFiles(s.ctx, s.conversation.Repository) })
		}
	}
	return next
}

func (s *screen) enter(typed string, mode harnessv1.SteeringMode) {
	text := strings.TrimSpace(strings.ReplaceAll(typed, shownTab, "\t"))
	if text == "" {
		return
	}
	s.editor.Reset()
	if wait := s.transcript.question(); wait != nil {
		if approve, comment, isAnswer := readAnswer(text); isAnswer {
			s.do("answering", func(ctx context.Context, j *job) error { return j.decide(ctx, wait.GetId(), approve, comment) })
			return
		}
	}
	s.showError(s.history.add(typed))
	switch {
	case isCommand(typed):
		s.showError(s.command(text))
	// A pasted Markdown image starts so too.
	case strings.HasPrefix(typed, "!") && !strings.HasPrefix(typed, "!["):
		s.shell(text[1:])
	default:
		s.say(text, mode)
	}
}

// readAnswer takes only a bare yes for approval, since the question can come up while a message is being typed.
func readAnswer(text string) (approve bool, comment string, isAnswer bool) {
	word, comment := firstWord(text)
	switch strings.ToLower(strings.TrimRight(word, ",:.")) {
	case "y", "yes":
		return comment == "", "", comment == ""
	case "n", "no":
		return false, comment, true
	}
	return false, "", false
}

// say hands a message that could not be sent back to the editor.
func (s *screen) say(text string, mode harnessv1.SteeringMode) {
	s.do(sending, func(ctx context.Context, j *job) error {
		err := j.say(ctx, &harnessv1.SteerTaskRequest{Text: text, Mode: mode})
		if err != nil {
			j.then = func() {
				if s.editor.Value() == "" {
					s.editor.SetValue(safe(abridged(strings.ReplaceAll(text, "\t", shownTab))))
				}
			}
		}
		return err
	})
}

func (s *screen) interrupt() {
	s.interrupting = true
	s.do("stopping", func(ctx context.Context, j *job) error {
		err := j.interrupt(ctx)
		if err != nil || j.task == nil {
			j.then = func() { s.interrupting = false }
		}
		return err
	})
}
