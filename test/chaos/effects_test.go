package chaos

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/chaos/check"
)

// killDuring kills a job's executor while the outside has its request, and returns once that request is dealt with.
func (w *world) killDuring(j *job, request *gate) {
	receive(w, request.arrived)
	executor := w.executorOf(j)
	executor.Kill()
	w.links[executor][len(w.links[executor])-1].close() // Nothing listens at a dead executor's address.
	request.open()
}

func interruptExternal(w *world) (*job, []check.Violation) {
	want := w.undisturbed(external)
	call := w.holdRequest("effect-mail", delivered)
	j := w.submit(external)
	w.killDuring(j, call)
	return j, w.violations(j, want)
}

func TestAnInterruptedCallIsNotRepeatedUnderANewID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	j, violations := interruptExternal(w)
	require.Empty(t, violations)
	require.True(t, w.resultOf(j, "effect-mail").GetOutcomeUnknown())
	require.Len(t, j.events("task.decide"), 1, "nobody was asked about the repeat")
}

func TestACallWhoseResultReachedOnlyTheJournalIsNotInDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// As if each executor died right after it answered.
	_, err := w.database().Exec(w.Context(), `
		CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER forget BEFORE UPDATE ON calls FOR EACH ROW WHEN (NEW.finished) EXECUTE FUNCTION forget()`)
	require.NoError(t, err)
	w.undisturbed(external)
	var unfinished, inDoubt int
	require.NoError(t, w.database().QueryRow(w.Context(), `SELECT count(*), count(*) FILTER (WHERE in_doubt) FROM calls WHERE NOT finished`).Scan(&unfinished, &inDoubt))
	require.Positive(t, unfinished)
	require.Zero(t, inDoubt)
}

func TestTheCheckerCatchesBrokenDedup(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.breakDedup()
	_, violations := interruptExternal(w)
	require.True(t, breaks(violations, check.ExternalOnce), violations)
}

func TestAHalfDoneCallIsRolledBackAndRedone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.undisturbed(underContract)
	call := w.holdRequest("effect-release", dropped)
	j := w.submit(underContract)
	w.killDuring(j, call)

	w.requireSound(j, want)
	require.Contains(t, w.resultOf(j, "effect-release").GetOutput(), "was rolled back")
	require.Equal(t, map[string][]check.Act{"effect-upload": {check.Do, check.Undo, check.Do}, "effect-release": {check.Do}}, w.outside.effectsOf(j.name, "none"))
}

func TestNothingIsRolledBackUnderAnExecutorThatIsOnlyCutOff(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.undisturbed(underContract)
	call := w.holdRequest("effect-release", delivered)
	j := w.submit(underContract)
	receive(w, call.arrived)
	executor := w.executorOf(j)
	setWeather(w.stores[executor], weather{refusing: true})
	result := w.resultOf(j, "effect-release")
	call.open()
	w.until("the first attempt ends", func() bool { return len(w.outside.effectsOf(j.name, "none")["effect-release"]) > 0 })

	w.requireSound(j, want)
	require.True(t, result.GetOutcomeUnknown(), result.GetOutput())
}

func TestGitPushLandsOnceThroughAKilledExecutor(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"lost on its way": "allowed this second one", "landed": "shows that it took effect"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			push := w.holdRequest("git-receive-pack", dropped)
			if name == "landed" {
				push = w.holdAfterPush("feature")
			}
			j := w.submit(func(w *world, _ string) work {
				return solo(scripted.Steps(
					scripted.Bash("echo x >> log; git init -q; git add log; git -c user.name=test -c user.email=test@example.com commit -qm x"),
					w.online("git push "+w.outside.remote()+" HEAD:refs/heads/feature"), done))
			})
			w.killDuring(j, push)

			w.requireSound(j, w.patchAtEnd(j))
			result := w.resultOf(j, "git push")
			require.Contains(t, result.GetOutput(), want)
			require.False(t, result.GetIsError(), result.GetOutput())
			require.Equal(t, []check.Act{check.Do}, w.outside.effectsOf(j.name, "feature")["feature"])
			content, err := exec.Command("git", "-C", filepath.Join(w.outside.repositories, "app.git"), "show", "feature:log").Output()
			require.NoError(t, err)
			require.Equal(t, "x\n", string(content))
		})
	}
}

// holdAfterPush holds up the first request that finds the branch there: the probe that ends the pushing call.
func (w *world) holdAfterPush(branch string) *gate {
	g := w.newGate()
	w.outside.onRequest(func(*http.Request) bool { return len(w.outside.effectsOf("", branch)) == 0 || !g.pass("") })
	return g
}

func (w *world) patchAtEnd(j *job) string {
	<-j.ended
	return w.patch(j)
}

func TestCancelWaitsForEveryProcessAndListsWhatItCannotConfirm(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	call := w.holdRequest("effect-mail", delivered)
	j := w.submit(func(w *world, job string) work {
		inner := team(&harnessv1.TaskSpec{}, "", handOut("RUN echo kept > kept", "RUN setsid "+w.stray+" & "+w.stray+"; true", "SEND"))
		return work{spec: inner.spec, script: func(r *scripted.Request) scripted.Reply {
			if r.Agent() == "coder" && strings.Contains(r.Brief(), "# Your part\n\nSEND") {
				return w.online(w.outside.curl("POST", job, "effect-mail"))
			}
			return inner.script(r)
		}}
	})
	receive(w, call.arrived)
	w.until("one coder is done and another sleeps", func() bool { return w.running(w.stray) == 2 && len(j.events("handoff.done")) > 0 })

	_, err := w.Client.Tasks.CancelTask(t.Context(), &harnessv1.CancelTaskRequest{Id: j.id})
	require.NoError(t, err)
	// The cancel has to outlast its orchestrators.
	for _, p := range w.Of("orchestrator") {
		p.Kill()
		require.NoError(t, p.Start())
	}
	<-j.ended
	require.Zero(t, w.running(w.stray))

	task := w.task(j)
	require.Equal(t, harnessv1.TaskState_TASK_STATE_CANCELLED, task.GetState())
	require.Len(t, task.GetUnconfirmedCalls(), 1)
	require.Contains(t, task.GetUnconfirmedCalls()[0], w.resultOf(j, "effect-mail").GetCallId())
	require.Len(t, j.events("session.end"), len(j.events("session.start")))
	for _, event := range j.events("tool.call") {
		if strings.Contains(event.GetToolCall().GetArguments(), "> kept") && event.GetAgent() == "coder" {
			diff, err := w.Client.Tasks.GetDiff(t.Context(), &harnessv1.GetDiffRequest{Id: j.id, Step: event.GetStep(), Session: event.GetSession()})
			require.NoError(t, err)
			require.Contains(t, string(diff.GetPatch()), "+kept")
			return
		}
	}
	t.Fatal("the finished coder's call is not in the journal")
}
