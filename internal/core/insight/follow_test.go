package insight

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// write is a turn of one step, in which a coder changes its files from one snapshot to another.
func (s *story) write(session, handoff string, step int32, from, to string) {
	s.after(0, session, 0, `handoff_accept {assignment {handoff_id: %q} agent {policy {writes: true}}}`, handoff)
	s.after(0, session, step, `step_begin {snapshot: %q}`, from)
	s.after(1, session, step, `checkpoint_save {snapshot: %q}`, to)
	s.after(0, session, step, `step_end {}`)
	s.after(0, session, step, `session_end {outcome: OUTCOME_DONE}`)
}

func (s *story) tips() (tips []string) {
	for _, tree := range s.Trees() {
		tips = append(tips, tree.Snapshot+" "+tree.State)
	}
	return tips
}

func TestTreesHoldAllTheWorkThatIsNotDelivered(t *testing.T) {
	s := newStory(t)
	s.write("coder-1", "a", 1, "base", "A")
	s.after(0, "", 0, `handoff_done {handoff_id: "a" snapshot: "A"}`)
	s.write("coder-2", "b", 1, "base", "B")
	require.Equal(t, []string{"A accepted", "B in progress"}, s.tips())

	s.after(0, "", 0, `handoff_merge {handoff_id: "review" merged: "a" snapshot: "A"}`)
	s.after(0, "", 0, `handoff_merge {handoff_id: "review" merged: "b" snapshot: "AB"}`)
	s.after(0, "judge-3", 0, `handoff_accept {assignment {handoff_id: "review"}}`)
	s.read("judge-3", 2, "a.go", "a")
	s.after(0, "judge-3", 2, `session_end {outcome: OUTCOME_REJECTED summary: "Too slow."}`)
	require.Equal(t, []string{"AB rejected"}, s.tips())
	require.Equal(t, []string{"coder-1", "coder-2"}, s.Trees()[0].Sessions)
	require.Equal(t, "sent back", s.Session("coder-2").Outcome)
	require.True(t, s.Session("coder-2").Step(1).Mentions("too slow"))

	s.write("coder-2", "repair", 3, "AB", "C")
	require.Equal(t, []string{"C in progress"}, s.tips())
	s.after(0, "", 0, `handoff_verify {handoff_id: "repair" verification {checks {command: "make" output: "no rule"}}}`)
	require.Equal(t, []string{"The checks failed on this work.\n$ make\nno rule"}, s.Session("coder-2").Step(3).Setbacks)
	s.after(0, "", 0, `task_end {state: TASK_STATE_SUCCEEDED result {}}`)
	require.Empty(t, s.Trees())
}

func TestOnlyTheStepsThatChangedAreReported(t *testing.T) {
	s := newStory(t)
	s.write("coder-1", "a", 1, "base", "A")
	s.read("coder-2", 1, "a.go", "a")
	seen := s.Seq
	require.Empty(t, s.ChangedAfter(seen))
	s.read("coder-2", 2, "a.go", "a")
	s.after(0, "", 0, `handoff_verify {handoff_id: "a"}`)
	require.Equal(t, []*Step{s.Steps[0], s.Steps[2]}, s.ChangedAfter(seen))
	require.Equal(t, s.Steps, s.ChangedAfter(0))
}

func TestAForkCountsOnlyItsOwnTimeAndCost(t *testing.T) {
	s := newStory(t)
	s.Update(&harnessv1.Task{ForkedFrom: &harnessv1.ForkPoint{Seq: 5}})
	s.read("coder-1", 1, "a.go", "a")
	s.after(3600, "", 0, `task_resume {}`)
	s.after(0, "coder-1", 0, `handoff_accept {}`)
	s.after(4, "coder-1", 0, `context_compact {usage {input_tokens: 7}}`)
	s.read("coder-1", 2, "a.go", "a")

	require.Equal(t, []bool{true, false}, []bool{s.Steps[0].Inherited, s.Steps[1].Inherited})
	require.EqualValues(t, 110, Tokens(s.Inherited))
	require.EqualValues(t, 117, Tokens(s.Cost().Total))
	require.EqualValues(t, 117, Tokens(s.Steps[0].Usage)+Tokens(s.Steps[1].Usage), "the steps add up to the total, compaction included")
	timeline := s.Timeline()
	require.Equal(t, 7*time.Second, timeline.Elapsed)
	require.Equal(t, map[Activity]time.Duration{Compaction: 4 * time.Second, Model: 2 * time.Second, Tools: time.Second}, timeline.Totals)
}

func TestRepliesOutsideTheConversationCountInAStep(t *testing.T) {
	s := newStory(t)
	s.after(0, "coder-1", 0, `model_side {reply {usage {input_tokens: 1}}}`)
	s.read("coder-1", 1, "a.go", "a")
	s.after(0, "coder-1", 1, `model_side {reply {usage {input_tokens: 2}}}`)
	require.EqualValues(t, []int64{113, 113}, []int64{Tokens(s.Cost().Total), Tokens(s.Steps[0].Usage)})
}
