package console

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// held gives a reply once release is closed.
func held(r *scripted.Request, release <-chan struct{}, reply scripted.Reply) scripted.Reply {
	select {
	case <-release:
	case <-r.Context.Done():
	}
	return reply
}

func TestATaskIsSubmittedWatchedApprovedAndForked(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	goal := scriptedGoal("Write the answer", scripted.ByAgent(map[string]scripted.Script{
		"planner":  scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Write 42 down."})),
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
		"coder": func(r *scripted.Request) scripted.Reply {
			if r.LastUser() == "Make it 43." {
				return scripted.Steps(scripted.Text(""), scripted.Bash("echo 43 > answer"), scripted.Text("Done."))(r)
			}
			return held(r, release, scripted.Steps(
				scripted.Bash("echo 42 > answer").Thought("The contract says 42.").Saying("I will write it down, slowly enough to be seen.").Paced(30*time.Millisecond),
				scripted.Call("read", scripted.Args{"path": "answer"}).And("bash", scripted.Args{"command": "echo publish > sent"}),
				scripted.Text("Done."))(r))
		},
	}))
	b := signedIn(t, site, site.Token)
	b.click("a", "New task")
	b.set("goal", goal)
	b.set("acceptance", "test -f answer")
	b.set("duration", "soon")
	b.click("button", "Submit task")
	b.see(".alert", "soon")
	b.set("duration", "")
	b.click("button", "Submit task")
	id := b.taskID()

	b.see(".node:has(.busy)", "coder-2")
	b.see(".node", "pending")
	b.do(`new MutationObserver(() => { window.streamed ||= document.querySelector(".live")?.textContent.includes("coder-2 is writing") })
		.observe(document.body, {subtree: true, childList: true, characterData: true})`)
	close(release)
	b.see(".approval", "publishing needs a person")
	b.see(".title", "waiting")
	require.True(t, eval[bool](b, "Boolean(window.streamed)"), "the reply was not shown as it streamed")

	b.click("nav a", "Inbox")
	b.see(".approval:has(a[href$='"+id+"'])", "echo publish > sent")
	b.click(".approval:has(a[href$='"+id+"']) button", "Approve")
	b.goTo("/tasks/" + id)
	b.see(".title", "succeeded")
	b.see(".verdict h2", "Verified")

	b.click(".tabs a", "Steps")
	b.click(".step-row", "read answer")
	b.see(".chip", "answer ")
	b.click(".step-row", "echo 42")
	b.see(".detail h2", "Step 2")
	b.see(".told", "Write 42 down.")
	b.see(".reasoning", "The contract says 42.")
	b.see(".markdown", "I will write it down")
	b.see(".chip", "snapshot")
	b.see(".code.added", "42")
	b.click("summary", "Prompt")
	b.see(".message", "You are the coder")

	b.click("button", "Fork from here")
	b.set("instruction", "Make it 43.")
	b.click("dialog button", "Fork")
	b.see(".meta", "forked from "+id+" at step 2")
	b.see(".title", "succeeded")
	b.see(".code.added", "43")
	for task, files := range map[string]int{id: 2, b.taskID(): 1} {
		require.Len(t, finish(t, task).GetResult().GetVerification().GetChanges(), files)
	}
}

func TestTheInboxHasACallThatWaitsWhileAnotherAgentWorks(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	id := submit(t, &harnessv1.TaskSpec{Goal: scriptedGoal("Work in parallel", scripted.ByAgent(map[string]scripted.Script{
		"planner": scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Ask a person."}).
			And("handoff", scripted.Args{"to": "coder", "spec": "Keep busy."})),
		"coder": func(r *scripted.Request) scripted.Reply {
			if strings.Contains(r.Brief(), "Ask a person.") {
				return scripted.Bash("echo publish early")
			}
			return held(r, release, scripted.Text("Done."))
		},
	}))})
	b := signedIn(t, site, site.Token)
	b.click("nav a", "Inbox")
	b.see(".approval:has(a[href$='"+id+"'])", "echo publish early")
	b.goTo("/tasks/" + id)
	b.see(".title", "running")
	_, err := site.Client.Tasks.CancelTask(t.Context(), &harnessv1.CancelTaskRequest{Id: id})
	require.NoError(t, err)
}
