package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// twoCoders is a team whose planner gives each of two coders one of these parts.
func twoCoders(first, second scripted.Script) scripted.Script {
	return scripted.ByAgent(map[string]scripted.Script{
		"planner": scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "The first part."}).
			And("handoff", scripted.Args{"to": "coder", "spec": "The second part."})),
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
		"coder": func(r *scripted.Request) scripted.Reply {
			if strings.Contains(r.Brief(), "# Your part\n\nThe first part.") {
				return first(r)
			}
			return second(r)
		},
	})
}

func eventsOf(t *testing.T, id string, types ...string) []*harnessv1.Event {
	page, err := site.Client.Tasks.ListEvents(t.Context(), &harnessv1.ListEventsRequest{Id: id, Types: types})
	require.NoError(t, err)
	return page.GetEvents()
}

// clickWhatAppears clicks at a point as soon as the page puts a different button there.
func (b *tab) clickWhatAppears(at point) {
	b.do(fmt.Sprintf(`((x, y) => {
		const first = document.elementFromPoint(x, y);
		const observer = new MutationObserver(() => {
			const now = document.elementFromPoint(x, y);
			if (now === first || !now.matches("button")) return;
			observer.disconnect();
			now.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1}));
		});
		observer.observe(document.body, {subtree: true, childList: true});
	})(%v, %v)`, at.X, at.Y))
}

func TestAButtonThatSlidesUnderThePointerDoesNothing(t *testing.T) {
	t.Parallel()
	asks := scripted.Steps(scripted.Bash("echo publish"), scripted.Text("Done."))
	id := submit(t, &harnessv1.TaskSpec{Goal: scriptedGoal("Ask twice", twoCoders(asks, asks))})
	cancelAtEnd(t, id)
	b := showing(t, id)
	b.see(".approval + .approval", "echo publish")
	at := b.aim(".approval button", "Approve")
	b.clickWhatAppears(at)
	b.mouseClick(at, 1)
	b.see(".toast", "only just appeared or moved")
	// Even once the card has settled, the second half of a double click is not meant for it.
	require.Equal(t, at, b.aim(".approval button", "Approve"))
	b.do(fmt.Sprintf(`document.elementFromPoint(%v, %v).dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 2}))`, at.X, at.Y))

	at = b.aim(".heading button", "Pause")
	b.clickWhatAppears(at)
	b.mouseClick(at, 1)
	b.mouseClick(at, 2)
	b.aim(".heading button", "Resume")
	b.see(".title", "paused")
	require.Len(t, eventsOf(t, id, "task.decide"), 1)
	require.Empty(t, eventsOf(t, id, "task.resume"))
}

func TestTheLoserOfTwoDecisionsIsTold(t *testing.T) {
	t.Parallel()
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Ask once", scripted.Steps(scripted.Bash("echo publish"), scripted.Text("Done.")))})
	winner := showing(t, id)
	loser, link := throughLink(t)
	loser.goTo("/tasks/" + id)
	loser.see(".approval", "echo publish")
	// The rejection is sent first and arrives second.
	arrive := link.hold(":reject")
	loser.click(".approval button", "Reject")
	winner.click(".approval button", "Approve")
	winner.see(".toast", "Approved")
	loser.seeNo(".approval", "")
	arrive()
	loser.see(".toast.bad", id)
	require.Len(t, eventsOf(t, id, "task.decide"), 1)
}

func TestATaskIsSteeredPausedResumedAndCancelled(t *testing.T) {
	t.Parallel()
	asked, release := make(chan struct{}, 1), make(chan struct{})
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Go on for ever", func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Step() == 0:
			asked <- struct{}{}
			return held(r, release, scripted.Bash("echo first"))
		case r.Last().Text == "Ask first.":
			return scripted.Bash("echo publish")
		}
		return scripted.Bash("sleep 600")
	})})
	b := signedIn(t, site, site.Token)
	b.set("search", id)
	b.click("a.goal", id)
	b.click(".tabs a", "Steps")
	<-asked
	b.click(".heading button", "Pause")
	b.see(".title", "pausing")
	close(release)
	b.see(".title", "paused")

	b.click("button", "Steer")
	b.set("text", "Ask first.")
	b.click("dialog button", "Send")
	b.see(".unread", "once the task is resumed: “Ask first.”")
	b.click(".heading button", "Resume")
	b.set("comment", "Not today.")
	b.seeNo(".unread", "")
	b.click(".approval button", "Reject")
	b.click(".step-row:has(.flag)", "echo publish")
	b.see(".call:has(.warn)", "Not today.")

	b.click(".heading button", "Cancel")
	b.click("dialog button", "Cancel task")
	b.see(".title", "cancelled")
	require.Equal(t, harnessv1.TaskState_TASK_STATE_CANCELLED, finish(t, id).GetState())
}

func TestATaskThatMetALimitResumesOnlyWithAHigherOne(t *testing.T) {
	t.Parallel()
	goal := scriptedGoal("Take three steps", scripted.Steps(scripted.Call("ls", "{}"), scripted.Call("ls", "{}"), scripted.Text("Done.")))
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: goal, Limits: &harnessv1.Limits{Steps: 1}})
	b := showing(t, id, "steps")
	b.see(".notice", "quota_steps")
	b.see(".node", "stopped")
	b.click(".heading button", "Resume")
	for _, useless := range [][3]string{{"", "", "steps above the 1"}, {"10", "1", "tokens above"}, {"1", "9000000", "steps above the 1"}} {
		b.set("steps", useless[0])
		b.set("tokens", useless[1])
		b.click("dialog button", "Resume")
		b.see("dialog .alert", useless[2])
	}
	b.set("steps", "10")
	b.click("dialog button", "Resume")
	b.see(".title", "succeeded")
	b.see(".figures", "of 10")
	require.Len(t, eventsOf(t, id, "task.resume"), 1)
}

func TestEveryCharacterOfACommandThatAwaitsApprovalCanBeSeen(t *testing.T) {
	t.Parallel()
	command := "echo publish a\u200bb\u200dc\u00ade\u00a0f\ufe0fg\U000e0041h\u3164i\r" + strings.Repeat("\n", 60) + "echo the end"
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Hide something", scripted.Steps(scripted.Bash(command)))})
	cancelAtEnd(t, id)
	b := showing(t, id)
	b.see(".approval dd", `a\u200bb\u200dc\u00ade\u00a0f\ufe0fg\u{e0041}h\u3164i\x0d`)
	require.True(t, eval[bool](b, `(e => e.scrollHeight <= e.clientHeight)(document.querySelector(".approval .arguments"))`), "part of the command is scrolled out of sight")
}
