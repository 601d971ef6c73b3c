package simulation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/platform/journal"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/pipeline"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

const (
	succeeded = harnessv1.TaskState_TASK_STATE_SUCCEEDED
	failed    = harnessv1.TaskState_TASK_STATE_FAILED
	cancelled = harnessv1.TaskState_TASK_STATE_CANCELLED
	paused    = harnessv1.TaskState_TASK_STATE_PAUSED
	waiting   = harnessv1.TaskState_TASK_STATE_WAITING
)

// A snapshot here is its files as JSON. A check is "has PATH" or "lacks A B", which fails when both exist.
type files map[string]string

func (f files) snapshot() string {
	if len(f) == 0 {
		return ""
	}
	text, _ := json.Marshal(f)
	return string(text)
}

func filesOf(snapshot string) files {
	f := files{}
	_ = json.Unmarshal([]byte(snapshot), &f)
	return f
}

func (f files) pass(check string) bool {
	words := strings.Fields(check)
	if words[0] == "has" {
		return f[words[1]] != ""
	}
	return f[words[1]] == "" || f[words[2]] == ""
}

// mind is an agent: it answers a session's history with a reply or a failure.
type mind func(*session.Session) (*harnessv1.Message, *failure.Error)

type stream struct {
	events []*harnessv1.Event
	inbox  []*mailv1.Mail
	wake   time.Time
	busy   bool
	epoch  int64

	session  *session.Session
	pipeline *pipeline.Pipeline
}

type world struct {
	t       require.TestingT
	random  *rand.Rand
	now     time.Time
	harness *config.Config
	mind    mind
	streams map[string]*stream
	// crashes is the chance that an owner dies with its output uncommitted.
	crashes float64
	// crashAt lists types of event. The owner that is about to commit the first of them dies.
	crashAt []string
	task    *harnessv1.Task
	journal []*harnessv1.Event
	// big is the content of the file "big", and promptTokens what the provider reports at some steps.
	big          string
	promptTokens map[int32]int64
	summaryStop  harnessv1.StopReason
	// stops says how each model's replies stop, and brokenOutput how many tokens a failed request had produced.
	stops        map[string]harnessv1.StopReason
	brokenOutput int64
}

func newWorld(t require.TestingT, seed uint64, yaml string, spec *harnessv1.TaskSpec, m mind) *world {
	harness, err := config.Parse("harness.yaml", []byte("models:\n  default: {api: openai-chat, base_url: 'http://127.0.0.1:1/v1', model: scripted, price: {input: 1, output: 1}}\n"+yaml))
	require.NoError(t, err)
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 1)), now: time.Unix(1e9, 0), harness: harness, mind: m, streams: map[string]*stream{}}
	spec.Goal = "the goal"
	w.send(machine.Pipeline, &mailv1.Mail{Body: &mailv1.Mail_Submit{Submit: spec}})
	return w
}

func (w *world) send(name string, mail *mailv1.Mail) {
	if w.streams[name] == nil {
		w.streams[name] = &stream{}
	}
	w.streams[name].inbox = append(w.streams[name].inbox, proto.CloneOf(mail))
}

func (w *world) halt(state harnessv1.TaskState) {
	w.send(machine.Pipeline, &mailv1.Mail{Body: &mailv1.Mail_HaltTask{HaltTask: &harnessv1.TaskHalt{State: state}}})
}

func (w *world) resume(limits *harnessv1.Limits) {
	w.send(machine.Pipeline, &mailv1.Mail{Body: &mailv1.Mail_Resume{Resume: &harnessv1.TaskResume{Limits: limits}}})
}

func (w *world) steer(said *harnessv1.Steering) {
	w.send(machine.Pipeline, &mailv1.Mail{Body: &mailv1.Mail_Steer{Steer: said}})
}

func (w *world) revise(request *harnessv1.RevisionRequest) {
	w.send(machine.Pipeline, &mailv1.Mail{Body: &mailv1.Mail_Revise{Revise: request}})
}

func (w *world) decide(approved bool, comment string) {
	require.Len(w.t, w.task.GetWaits(), 1)
	w.send(machine.Pipeline, &mailv1.Mail{Body: &mailv1.Mail_Decide{Decide: &harnessv1.Decision{
		WaitId: w.task.GetWaits()[0].GetId(), Approved: approved, Comment: comment, By: "tester",
	}}})
}

// run goes on until nothing is left to do.
func (w *world) run() *harnessv1.Task {
	require.False(w.t, w.runFor(200000), "the task never came to rest")
	return w.task
}

// runFor reports whether there is more to do after so many turns.
func (w *world) runFor(turns int) bool {
	for range turns {
		var runnable []string
		var soonest time.Time
		for _, name := range slices.Sorted(maps.Keys(w.streams)) {
			s := w.streams[name]
			if s.busy || len(s.inbox) > 0 || !s.wake.IsZero() && !s.wake.After(w.now) {
				runnable = append(runnable, name)
			} else if !s.wake.IsZero() && (soonest.IsZero() || s.wake.Before(soonest)) {
				soonest = s.wake
			}
		}
		switch {
		case len(runnable) > 0:
			w.turn(runnable[w.random.IntN(len(runnable))])
		case soonest.IsZero():
			return false
		default:
			w.now = soonest
		}
	}
	return true
}

// turn lets one stream's owner read its mail, do one effect and commit.
func (w *world) turn(name string) {
	s := w.streams[name]
	w.now = w.now.Add(time.Millisecond)
	var out machine.Output
	if name == machine.Pipeline {
		out = w.turnOfPipeline(s)
	} else {
		out = w.turnOfSession(name, s)
	}
	doomed := len(w.crashAt) > 0 && slices.ContainsFunc(out.Events, func(e *harnessv1.Event) bool { return journal.TypeOf(e) == w.crashAt[0] })
	if doomed {
		w.crashAt = w.crashAt[1:]
	}
	if w.random.Float64() < w.crashes || doomed {
		s.session, s.pipeline, s.busy = nil, nil, true
		return
	}
	s.inbox = nil
	for _, event := range out.Events {
		stored := proto.CloneOf(event)
		stored.Session = name
		s.events, w.journal = append(s.events, stored), append(w.journal, stored)
	}
	for _, letter := range out.Mail {
		w.send(letter.Stream, letter.Mail)
	}
	if s.pipeline != nil {
		w.task = s.pipeline.Summary()
		require.Empty(w.t, diff(w.task, foldPipeline(s.events).At(w.now).Summary()), "the fold of the journal differs from the live state")
	}
	if !s.busy {
		s.session, s.pipeline = nil, nil
	}
}

func diff(a, b proto.Message) string {
	if proto.Equal(a, b) {
		return ""
	}
	return fmt.Sprintf("%v\n%v", a, b)
}

func foldPipeline(events []*harnessv1.Event) *pipeline.Pipeline {
	p := pipeline.New("task")
	for _, event := range events {
		p.Apply(event)
	}
	return p
}

func (w *world) turnOfPipeline(s *stream) machine.Output {
	if s.pipeline == nil {
		s.pipeline = foldPipeline(s.events)
	}
	p := s.pipeline.At(w.now)
	for _, mail := range s.inbox {
		p.Receive(proto.CloneOf(mail))
		p.Next()
	}
	effects, _ := p.Next()
	if len(effects) > 0 {
		switch e := effects[w.random.IntN(len(effects))].(type) {
		case pipeline.Prepare:
			plan, err := w.harness.Plan(p.Spec, "")
			require.NoError(w.t, err)
			p.Prepared(&harnessv1.TaskStart{Plan: plan}, nil)
		case pipeline.Merge:
			merged, conflicts := merge(filesOf(e.Base), filesOf(e.Ours), filesOf(e.Theirs))
			p.Merged(e, merged.snapshot(), conflicts)
		case pipeline.Compare:
			p.Compared(compare(e))
		case pipeline.Verify:
			p.Verified(e, verify(e.Snapshot, e.Requirements), "")
		}
	}
	effects, s.wake = p.Next()
	s.busy = len(effects) > 0
	return p.Take()
}

const marker = "<<<<<<<"

func merge(base, ours, theirs files) (files, []string) {
	var conflicts []string
	for _, path := range slices.Sorted(maps.Keys(theirs)) {
		switch {
		case theirs[path] == base[path] || theirs[path] == ours[path]:
		case ours[path] == base[path]:
			ours[path] = theirs[path]
		default:
			ours[path], conflicts = marker, append(conflicts, path)
		}
	}
	return ours, conflicts
}

func verify(snapshot string, required *harnessv1.Requirements) *harnessv1.Verification {
	f := filesOf(snapshot)
	v := &harnessv1.Verification{Snapshot: snapshot, Passed: true}
	for _, command := range required.Commands {
		v.Checks = append(v.Checks, &harnessv1.CheckResult{Command: command, Passed: f.pass(command), Output: "checked " + command})
		v.Passed = v.GetPassed() && f.pass(command)
	}
	for _, path := range required.Conflicts {
		if f[path] == marker {
			v.Passed, v.Violations = false, append(v.Violations, path+" has conflict markers")
		}
	}
	for path := range f {
		v.Changes = append(v.Changes, &harnessv1.FileChange{Path: path})
	}
	if required.Whole && v.GetPassed() {
		v.Proof = &harnessv1.Proof{Verdict: harnessv1.Verdict_VERDICT_NOT_VERIFIED}
		if len(required.Commands) > 0 {
			v.Proof.Verdict = harnessv1.Verdict_VERDICT_VERIFIED
		}
	}
	return v
}

func (w *world) turnOfSession(name string, st *stream) machine.Output {
	if st.session == nil {
		st.epoch++
		st.session = session.New("task", name, st.epoch)
		for _, event := range st.events {
			st.session.Apply(event)
		}
	}
	s := st.session.At(w.now)
	for _, mail := range st.inbox {
		s.Receive(proto.CloneOf(mail))
	}
	w.perform(s, s.Next())
	park, parks := s.Next().(session.Park)
	st.busy, st.wake = !parks, park.Until
	return s.Take()
}

func (w *world) perform(s *session.Session, effect session.Effect) {
	switch e := effect.(type) {
	case session.Open:
		s.Opened(&harnessv1.SessionStart{SystemPrompt: "prompt", Tools: s.OwnTools(), Model: &harnessv1.ModelSettings{Name: "default", ContextWindow: 8000}})
	case session.SwitchModel:
		s.Switched(&harnessv1.ModelSettings{Name: e.Name, ContextWindow: 8000}, nil)
	case session.AskModel:
		requirePaired(w.t, s.History.Messages)
		message, err := w.mind(s)
		if err != nil {
			if w.brokenOutput > 0 {
				s.Incomplete(&harnessv1.Usage{OutputTokens: w.brokenOutput, EstimatedRequests: 1}, "")
			}
			s.Failed(err, w.random.Float64())
			return
		}
		s.Replied(&harnessv1.ModelReply{
			Message: message, StopReason: cmp.Or(w.stops[s.Model.GetName()], harnessv1.StopReason_STOP_REASON_END), Duration: durationpb.New(time.Second),
			Usage: &harnessv1.Usage{InputTokens: w.promptTokens[s.Step], OutputTokens: replyTokens, CostUsd: 0.01, Steps: 1},
		})
	case session.Summarise:
		s.Summarised(e.Compaction, &harnessv1.ModelReply{Message: say("the summary"), StopReason: cmp.Or(w.summaryStop, harnessv1.StopReason_STOP_REASON_END)})
	case session.RunCalls:
		w.runCall(s, e.Calls[0])
	case session.Stop:
		s.Stopped(nil)
	case session.CheckInvariants:
		s.Checked(verify(s.Snapshot, &harnessv1.Requirements{Commands: e.Commands}).GetChecks())
	}
}

const replyTokens = 100

func (w *world) runCall(s *session.Session, call *session.Call) {
	var arguments struct{ Path, Content string }
	_ = json.Unmarshal([]byte(call.Use.GetArguments()), &arguments)
	switch call.Use.GetName() {
	case "write":
		f := filesOf(s.Snapshot)
		f[arguments.Path] = arguments.Content
		s.Answered(&harnessv1.ToolResult{Output: "written", Snapshot: new(f.snapshot())})
	case "bash":
		took, _ := time.ParseDuration(arguments.Path)
		s.Answered(&harnessv1.ToolResult{Output: fmt.Sprintf("1 failed in %d.0s", s.Step), IsError: arguments.Content == "fail", Duration: durationpb.New(took)})
	case "deploy":
		if len(call.Approvals) == 0 {
			s.Held("deploying needs approval")
			return
		}
		s.Answered(&harnessv1.ToolResult{Output: "deployed", Effect: harnessv1.Effect_EFFECT_EXTERNAL})
	case "read":
		if arguments.Path == "big" {
			arguments.Content = w.big
		}
		s.Answered(&harnessv1.ToolResult{Output: arguments.Content})
	default:
		s.Answered(&harnessv1.ToolResult{Output: "no such tool", IsError: true})
	}
}

// requirePaired holds every request to what providers demand: each call is answered at once, and no result is an orphan.
func requirePaired(t require.TestingT, messages []*harnessv1.Message) {
	var open []*harnessv1.ToolUse
	for _, message := range messages {
		if message.GetRole() == harnessv1.Role_ROLE_TOOL {
			require.NotEmpty(t, open, "a result without a call")
			require.Equal(t, open[0].GetId(), message.GetToolUseId())
			open = open[1:]
			continue
		}
		require.Empty(t, open, "a call without a result")
		open = message.GetToolUses()
	}
	require.Empty(t, open, "a call without a result")
}

type args = map[string]any

func say(text string) *harnessv1.Message {
	return &harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, Text: text}
}

func call(tool string, each ...args) *harnessv1.Message {
	message := say("")
	for i, arguments := range each {
		text, _ := json.Marshal(arguments)
		message.ToolUses = append(message.ToolUses, &harnessv1.ToolUse{Id: fmt.Sprint("call_", i), Name: tool, Arguments: string(text)})
	}
	return message
}

func write(path, content string) *harnessv1.Message {
	return call("write", args{"path": path, "content": content})
}

func last(s *session.Session) *harnessv1.Message {
	return s.History.Messages[len(s.History.Messages)-1]
}

func told(s *session.Session) bool { return last(s).GetRole() == harnessv1.Role_ROLE_USER }

// team makes a mind of one function for each agent. The reviewer approves unless it is given one.
func team(agents map[string]func(*session.Session) *harnessv1.Message) mind {
	return func(s *session.Session) (*harnessv1.Message, *failure.Error) {
		if agent := agents[s.Agent.GetName()]; agent != nil {
			return agent(s), nil
		}
		return call("verdict", args{"approve": true}), nil
	}
}

type agents = map[string]func(*session.Session) *harnessv1.Message

// obedient writes the file that its handoff's spec names, as "PATH CONTENT", and finishes.
func obedient(s *session.Session) *harnessv1.Message {
	if words := strings.Fields(s.Assignment.GetContract().GetSpec()); len(words) == 2 && filesOf(s.Snapshot)[words[0]] != words[1] {
		return write(words[0], words[1])
	}
	return say("done")
}

func hands(handoffs ...args) func(*session.Session) *harnessv1.Message {
	return func(s *session.Session) *harnessv1.Message {
		if s.Assignment.GetTurn() > 1 {
			return say("I give up")
		}
		for _, handoff := range handoffs {
			handoff["to"] = "coder"
		}
		return call("handoff", handoffs...)
	}
}

func (w *world) delivered() files { return filesOf(w.task.GetResult().GetVerification().GetSnapshot()) }

func (w *world) count(is func(*harnessv1.Event) bool) int {
	return len(slices.DeleteFunc(slices.Clone(w.journal), func(e *harnessv1.Event) bool { return !is(e) }))
}

func (w *world) replies() int {
	return w.count(func(e *harnessv1.Event) bool { return e.GetModelReply() != nil })
}

func (w *world) heard(stream, text string) bool {
	return w.count(func(e *harnessv1.Event) bool {
		return e.GetSession() == stream && strings.Contains(e.GetMessageUser().GetMessage().GetText(), text)
	}) > 0
}

func accept(checks ...string) *harnessv1.TaskSpec { return &harnessv1.TaskSpec{Acceptance: checks} }

func solo(checks ...string) *harnessv1.TaskSpec {
	return &harnessv1.TaskSpec{Pipeline: "solo", Acceptance: checks}
}
