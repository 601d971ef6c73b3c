package upgrade

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A taskCase is a task that the released server leaves at one point of its life, and that today's has to finish.
type taskCase struct {
	name string
	spec *harnessv1.TaskSpec
	// planner and reviewer are replies by step. A coder runs the command in its brief.
	planner, reviewer []scripted.Reply
	// prepare does a person's part before the upgrade, and finish does it after.
	prepare, finish func(*site, string)
	// caught is the task's state, its handoffs' phases and its waits when the data was recorded.
	caught string
	// files are those of the result.
	files string
}

// hold stops a command for as long as the recording takes, and not at all afterwards.
const hold = "sleep $HOLD; "

// held marks a reply that only arrives after the upgrade. In a coder's command, it holds the coder's closing words.
const held = "# held"

func config(model *scripted.Server, recording bool) string {
	seconds := 0
	if recording {
		seconds = 600
	}
	return model.Config(scripted.Chat) + fmt.Sprintf(`    price: {input: 1, output: 1}
sandbox:
  slots: 32
  env: {HOLD: "%d"}
agents:
  remote: {runtime: elsewhere, prompt: Work., writes: true, tools: [bash]}
pipelines:
  outsourced: {stages: [{agent: remote}]}
  signed: {stages: [{agent: coder}, {agent: person}]}
tools:
  deploy: {description: Deploys., parameters: {type: object}, command: "sleep $HOLD; echo deployed", effect: external}
  notify: {description: Notifies., parameters: {type: object}, command: "echo notified", effect: external}
policy:
  rules:
    - {when: 'tool == "bash" && args.command.contains("ask-first")', action: ask, reason: this needs a person}
`, seconds)
}

func solo(command string, acceptance ...string) *harnessv1.TaskSpec {
	return &harnessv1.TaskSpec{Pipeline: "solo", Goal: "RUN " + command, Acceptance: acceptance}
}

func planned(acceptance string) *harnessv1.TaskSpec {
	return &harnessv1.TaskSpec{Goal: "Plan it.", Acceptance: []string{acceptance}}
}

// part is a handoff to a coder.
func part(id, command string, more scripted.Args) scripted.Args {
	args := scripted.Args{"to": "coder", "id": id, "spec": "RUN " + command}
	for name, value := range more {
		args[name] = value
	}
	return args
}

func handoffs(parts ...scripted.Args) (reply scripted.Reply) {
	for _, args := range parts {
		reply = reply.And("handoff", args)
	}
	return reply
}

func after(ids ...string) scripted.Args { return scripted.Args{"after": ids} }

var approve = scripted.Call("verdict", scripted.Args{"approve": true})

var cases = []taskCase{
	{
		name: "succeeded", spec: planned("test -e a"), planner: []scripted.Reply{handoffs(part("a", "echo a > a", nil))},
		caught: "SUCCEEDED accepted accepted accepted", files: "a",
		finish: func(s *site, id string) { s.expectFiles(s.fork(id, 2, ""), "a") },
	},
	{
		name: "forked", spec: solo("echo a > a", "test -e a"), caught: "SUCCEEDED accepted", files: "a d",
		finish: func(s *site, id string) {
			_, err := s.Client.Continue(s.ctx, &harnessv1.ContinueTaskRequest{Id: id, Text: "RUN echo d > d"})
			s.NoError(err)
		},
		prepare: func(s *site, id string) {
			s.await(id, "SUCCEEDED accepted")
			s.forks = map[string]string{"ended fork": s.fork(id, 1, "RUN echo b > b"), "running fork": s.fork(id, 1, "RUN echo c > c "+held)}
		},
	},
	{name: "ended fork", caught: "SUCCEEDED accepted", files: "a b"},
	{name: "running fork", caught: "RUNNING working", files: "a c"},
	{name: "asking the model", spec: solo("echo a > a "+held, "test -e a"), caught: "RUNNING working", files: "a"},
	{name: "in a command", spec: solo(hold+"echo a >> a", "test $(wc -l < a) = 1"), caught: "RUNNING working", files: "a"},
	{name: "in a check", spec: solo("echo a > a", "test -e a && { "+hold+"}"), caught: "RUNNING verifying", files: "a"},
	{name: "after a failed check", spec: solo("echo a > a", "test -e mended"), caught: "RUNNING working", files: "a mended"},
	{
		name: "after an external call", spec: solo("CALL notify "+held, "test -e a"), caught: "RUNNING working", files: "a",
		finish: func(s *site, id string) { s.expectResult(id, "notify", false) },
	},
	{
		name: "in an external call", spec: solo("CALL deploy", "test -e a"), caught: "RUNNING working", files: "a",
		finish: func(s *site, id string) { s.expectResult(id, "deploy", true) },
	},
	{
		name: "failed", spec: solo("REFUSE 401", "test -e a"), caught: "FAILED working", files: "a", finish: (*site).resume,
	},
	{name: "waiting for its provider", spec: solo("REFUSE 503", "test -e a"), caught: "WAITING working PROVIDER", files: "a"},
	{
		name: "cancelled", spec: solo("echo a > a "+held, "test -e a"), caught: "CANCELLED working", files: "a", finish: (*site).resume,
		prepare: func(s *site, id string) {
			s.awaitEvent(id, "checkpoint.save")
			_, err := s.Client.Tasks.CancelTask(s.ctx, &harnessv1.CancelTaskRequest{Id: id})
			s.NoError(err)
		},
	},
	{
		name: "paused", spec: solo("echo ask-first > a", "test -e a"), caught: "PAUSED working", files: "a",
		prepare: func(s *site, id string) {
			s.await(id, "WAITING working APPROVAL")
			_, err := s.Client.Tasks.PauseTask(s.ctx, &harnessv1.PauseTaskRequest{Id: id})
			s.NoError(err)
		},
		finish: func(s *site, id string) {
			s.resume(id)
			s.await(id, "WAITING working APPROVAL")
			s.approve(id)
		},
	},
	{name: "waiting for approval", spec: solo("echo ask-first > a", "test -e a"), caught: "WAITING working APPROVAL", files: "a", finish: (*site).approve},
	{
		name: "waiting for a person", spec: &harnessv1.TaskSpec{Pipeline: "signed", Goal: "RUN echo a > a", Acceptance: []string{"test -e a"}},
		caught: "WAITING accepted working APPROVAL", files: "a", finish: (*site).approve,
	},
	{
		name: "in a chat", spec: &harnessv1.TaskSpec{Pipeline: "solo", Goal: "RUN echo a > a", Interactive: true}, caught: "WAITING working INPUT", files: "a b",
		finish: func(s *site, id string) {
			_, err := s.Client.Tasks.SteerTask(s.ctx, &harnessv1.SteerTaskRequest{Id: id, Text: "RUN echo b > b"})
			s.NoError(err)
			s.eventually(func() bool { return s.files(id) == "a b" }, "the chat goes on")
		},
	},
	{
		name: "held by a worker", spec: &harnessv1.TaskSpec{Pipeline: "outsourced", Goal: "Do it.", Acceptance: []string{"test -e a -a -e b"}},
		caught: "RUNNING working", files: "a b",
		prepare: func(s *site, _ string) {
			claimed, err := s.Client.Workers.ClaimHandoff(s.ctx, &harnessv1.ClaimHandoffRequest{Agents: []string{"remote"}})
			s.NoError(err)
			call := &harnessv1.ToolUse{Name: "bash", Arguments: `{"command": "echo a > a"}`}
			_, err = s.Client.Workers.CallTool(s.ctx, &harnessv1.CallToolRequest{Claim: claimed.GetClaim(), Key: "first", Call: call})
			s.NoError(err)
		},
		finish: func(s *site, _ string) {
			ctx, stop := context.WithCancel(s.ctx)
			s.NoError(s.Client.Serve(ctx, piharness.Worker{Agents: []string{"remote"}, Handle: func(ctx context.Context, job *piharness.Job) error {
				defer stop()
				if _, err := job.CallTool(ctx, "bash", `{"command": "echo b > b"}`); err != nil {
					return err
				}
				return job.Done(ctx, "Done.")
			}}))
			stop()
		},
	},
	{
		name: "in a fan-out", spec: planned("test -e a -a -e b -a -e c -a -e d -a -e e"),
		planner: []scripted.Reply{handoffs(
			part("a", "echo a > a", nil), part("b", "echo b > b "+held, nil), part("c", hold+"echo c > c", nil), part("d", "cat a b > d", after("a", "b")),
			part("e", "echo e > e", scripted.Args{"acceptance": []string{"test -e e && { " + hold + "}"}}),
		)},
		caught: "RUNNING delegated pending accepted working working pending verifying", files: "a b c d e",
	},
	{
		name: "in a merge conflict", spec: planned("test -e c"),
		planner: []scripted.Reply{handoffs(part("a", "echo one > a", nil), part("b", "echo two > a", nil), part("c", "cat a > c", after("a", "b")))},
		caught:  "RUNNING delegated pending accepted accepted preparing working", files: "a c",
	},
	{
		name: "after a decline", spec: planned("test -e c"),
		planner: []scripted.Reply{handoffs(part("a", "DECLINE", nil), part("b", "echo b > b", after("a"))), handoffs(part("c", "echo c > c", nil)).Saying(held)},
		caught:  "RUNNING working pending failed dropped", files: "c",
	},
	{
		name: "in review", spec: planned("test -e a"), planner: []scripted.Reply{handoffs(part("a", "echo a > a", nil))},
		reviewer: []scripted.Reply{approve.Saying(held)}, caught: "RUNNING accepted working accepted", files: "a",
	},
	{
		name: "after a rejection", spec: planned("test -e a"), planner: []scripted.Reply{handoffs(part("a", "echo a > a", nil))},
		reviewer: []scripted.Reply{scripted.Call("verdict", scripted.Args{"approve": false, "comments": "It is not mended."}), approve},
		caught:   "RUNNING accepted working accepted working", files: "a mended",
	},
	{
		name: "over its limit", caught: "FAILED working", files: "a",
		spec: &harnessv1.TaskSpec{Pipeline: "solo", Goal: "RUN echo a > a", Acceptance: []string{"test -e a"}, Limits: &harnessv1.Limits{Steps: 1}},
		finish: func(s *site, id string) {
			_, err := s.Client.Tasks.ResumeTask(s.ctx, &harnessv1.ResumeTaskRequest{Id: id, Limits: &harnessv1.Limits{Steps: 9}})
			s.NoError(err)
		},
	},
	{name: "out of rounds", spec: solo("IDLE", "test -e a"), caught: "FAILED verifying", files: "a", finish: (*site).resume},
	{
		name: "after a timeout", spec: planned("test -e c"),
		planner: []scripted.Reply{handoffs(part("a", hold+"echo a > a", scripted.Args{"timeout": "2s"})), handoffs(part("c", "echo c > c", nil)).Saying(held)},
		caught:  "RUNNING working pending failed", files: "c",
	},
	{
		name: "after a rollback", spec: planned("test -e c"),
		planner: []scripted.Reply{handoffs(part("a", "echo one > a", nil), part("b", "echo two > a", nil)), handoffs(part("c", "echo c > c", nil)).Saying(held)},
		caught:  "RUNNING working pending dropped dropped failed", files: "c",
	},
	{
		name: "with an unread message", spec: solo("echo a > a", "test -e a && { "+hold+"}"), caught: "RUNNING verifying", files: "a mended",
		prepare: func(s *site, id string) {
			s.await(id, "RUNNING verifying")
			_, err := s.Client.Tasks.SteerTask(s.ctx, &harnessv1.SteerTaskRequest{Id: id, Text: "Mend it too."})
			s.NoError(err)
		},
	},
}

var (
	tagInBrief = regexp.MustCompile(`\[case (.+?)\]`)
	runLine    = regexp.MustCompile(`(?m)^RUN (.*)$`)
)

func script(recording bool) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		reply := answer(r, recording)
		if recording && reply.Text == held {
			return reply.After(time.Hour)
		}
		return reply
	}
}

func answer(r *scripted.Request, recording bool) scripted.Reply {
	if r.Agent() == "coder" {
		return code(r, recording)
	}
	for _, c := range cases {
		if c.name != tagInBrief.FindStringSubmatch(r.Brief())[1] {
			continue
		}
		if r.Agent() == "planner" {
			return scripted.Steps(append(c.planner[:len(c.planner):len(c.planner)], scripted.Text("I have no other plan."))...)(r)
		} else if c.reviewer != nil {
			return scripted.Steps(c.reviewer...)(r)
		}
	}
	return approve
}

// code runs the command that the coder was last given, and mends whatever it is sent back.
func code(r *scripted.Request, recording bool) scripted.Reply {
	var command string
	if found := runLine.FindAllStringSubmatch(r.LastUser(), -1); found != nil {
		command = found[len(found)-1][1]
	}
	word, rest, _ := strings.Cut(command, " ")
	replied := r.Last().Role == scripted.Tool
	idle := strings.Contains(r.Brief(), "RUN IDLE")
	switch {
	case idle && (recording || replied):
		return scripted.Text("Done.")
	case idle:
		return scripted.Bash("echo a > a")
	case command == "" && strings.Contains(r.Brief(), "[case after a rollback]"):
		return scripted.Call("decline", scripted.Args{"reason": "They cannot be merged."})
	case command == "" && !replied && r.Mentions("conflict"):
		return scripted.Bash("echo both > a").Saying(held)
	case command == "" && !replied:
		return scripted.Bash("echo mended > mended").Saying(held)
	case word == "DECLINE":
		return scripted.Call("decline", scripted.Args{"reason": "It cannot be done."})
	case word == "CALL" && r.Step() == 0:
		return scripted.Call(strings.Fields(rest)[0], scripted.Args{})
	case word == "CALL" && r.Step() == 1, word == "REFUSE" && r.Step() == 0:
		return scripted.Bash("echo a > a")
	case word == "REFUSE" && recording && rest == "401":
		return scripted.HTTPError(401, "the key is wrong")
	case word == "REFUSE" && recording:
		return scripted.HTTPError(503, "try later")
	case !replied && word != "CALL" && word != "REFUSE":
		return scripted.Bash(command)
	case strings.HasSuffix(command, held):
		return scripted.Text(held)
	}
	return scripted.Text("Done.")
}
