package simulation

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/platform/journal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

// TestScenarios plays the files in testdata, whose language doc.go describes. With -rewrite it updates their outputs.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, new(scenario).play)
	})
}

type scenario struct {
	*world
	// rules are the input lines that script agents, newest command first.
	rules [][]string
}

var ruleLine = regexp.MustCompile(`^([\w-]+)(?: (\[.*?\]))?: (\w+) (.*)$`)

func (s *scenario) play(t *testing.T, d *datadriven.TestData) string {
	values := map[string][]string{}
	for _, arg := range d.CmdArgs {
		values[arg.Key] = arg.Vals
	}
	value := func(key string) string { return strings.Join(values[key], " ") }
	limits := &harnessv1.Limits{}
	require.NoError(t, prototext.Unmarshal([]byte(value("limits")), limits))
	var config string
	var rules [][]string
	for line := range strings.SplitSeq(d.Input, "\n") {
		if rule := ruleLine.FindStringSubmatch(line); rule != nil {
			rules = append(rules, rule[1:])
		} else {
			config += line + "\n"
		}
	}

	switch d.Cmd {
	case "task":
		spec := &harnessv1.TaskSpec{Pipeline: value("pipeline"), Acceptance: values["accept"], Limits: limits}
		s.world, s.rules = newWorld(t, 1, config, spec, s.reply), nil
	case "pause":
		s.halt(paused)
	case "cancel":
		s.halt(cancelled)
	case "resume":
		s.resume(limits)
	case "steer":
		s.steer(&harnessv1.Steering{Text: value("text")})
	case "continue":
		s.revise(&harnessv1.RevisionRequest{Kind: harnessv1.RevisionKind_REVISION_KIND_CONTINUE, Text: value("text"), Acceptance: values["accept"]})
	case "sync":
		s.revise(&harnessv1.RevisionRequest{Kind: harnessv1.RevisionKind_REVISION_KIND_SYNC, Branch: s.mergeBase(files{values["base"][0]: values["base"][1]})})
	case "approve", "reject":
		s.decide(d.Cmd == "approve", value("text"))
	default:
		d.Fatalf(t, "unknown command %q", d.Cmd)
	}
	s.rules, s.crashAt = append(rules, s.rules...), values["crash"]

	from := len(s.journal)
	reached := func(e *harnessv1.Event) bool { return journal.TypeOf(e) == value("until") }
	for turns := 0; !slices.ContainsFunc(s.journal[from:], reached) && s.runFor(1); turns++ {
		require.Less(t, turns, 10000, "the task never came to rest")
	}
	require.Empty(t, s.crashAt, "these crash points were not reached")
	if s.task.GetState() == succeeded {
		requireOneResultEach(t, s.world)
	}
	for pair := range slices.Chunk(values["heard"], 2) {
		require.True(t, s.heard(pair[0], pair[1]), "%s: %s was not told %q", d.Pos, pair[0], pair[1])
	}
	return story(s.journal[from:]) + "\n" + s.standing()
}

// mergeBase is what a client reads from a checkout whose base has gained these files.
func (s *scenario) mergeBase(base files) *harnessv1.BranchState {
	merged, conflicts := merge(files{}, s.delivered(), base)
	return &harnessv1.BranchState{
		Revision: int32(max(1, len(s.task.GetRevisions()))), BaseCommit: "new", BaseSnapshot: base.snapshot(), MergedSnapshot: merged.snapshot(), Conflicts: conflicts,
	}
}

func (s *scenario) reply(agent *session.Session) (*harnessv1.Message, *failure.Error) {
	for _, rule := range s.rules {
		who, when, tool, arguments := rule[0], rule[1], rule[2], rule[3]
		prompted := when == "" || told(agent) && strings.Contains(last(agent).GetText(), when[1:len(when)-1])
		if !prompted || who != agent.Agent.GetName() && who != agent.Stream {
			continue
		}
		if tool == "say" {
			return say(arguments), nil
		}
		var calls []args
		require.NoError(s.t, yaml.Unmarshal([]byte("["+strings.ReplaceAll(arguments, "$STEP", fmt.Sprint(agent.Step))+"]"), &calls))
		if tool == "handoff" {
			return hands(calls...)(&session.Session{}), nil
		}
		return call(tool, calls...), nil
	}
	if agent.Agent.GetReviews() {
		return call("verdict", args{"approve": true}), nil
	}
	return obedient(agent), nil
}

// story has a word for each turn that was sent, and for what became of the work.
func story(events []*harnessv1.Event) string {
	var words []string
	for _, event := range events {
		switch {
		case event.GetHandoffRequest() != nil:
			words = append(words, event.GetHandoffRequest().GetSession())
		case event.GetHandoffVerify().GetVerification().GetPassed():
			words = append(words, "pass")
		case event.GetHandoffVerify() != nil:
			words = append(words, "FAIL")
		case event.GetHandoffMerge().GetConflicts() != nil:
			words = append(words, "CONFLICT")
		case event.GetHandoffTimeout() != nil:
			words = append(words, "TIMEOUT")
		case event.GetHandoffDone().GetFailure() != nil:
			words = append(words, "GAVE-UP("+event.GetHandoffDone().GetFailure().GetReason()+")")
		case event.GetToolResult().GetEffect() == harnessv1.Effect_EFFECT_EXTERNAL:
			words = append(words, event.GetToolResult().GetOutput())
		}
	}
	return "> " + strings.Join(words, " ")
}

func (s *scenario) standing() string {
	words := []string{strings.TrimPrefix(s.task.GetState().String(), "TASK_STATE_"), s.task.GetFailure().GetReason()}
	for _, wait := range s.task.GetWaits() {
		words = append(words, "for", wait.GetSession(), wait.GetArguments())
	}
	for _, revision := range s.task.GetRevisions() {
		words = append(words, "["+strings.ToLower(strings.TrimPrefix(revision.GetState().String(), "REVISION_STATE_"))+"]")
	}
	if s.task.GetResult().GetVerified() {
		words = append(words, "verified")
	}
	for _, path := range slices.Sorted(maps.Keys(s.delivered())) {
		words = append(words, path+"="+s.delivered()[path])
	}
	return fmt.Sprintf("%s (%d replies)", strings.Join(strings.Fields(strings.Join(words, " ")), " "), s.replies())
}
