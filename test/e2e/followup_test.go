package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var firstRunLine = regexp.MustCompile(`(?m)^RUN (.*)$`)

// followUpGoal is a goal whose coder sets line 1 of list to "one", runs what a follow-up's "RUN" line says, and mends
// what comes back to it.
func (s *site) followUpGoal() string {
	approve := func(*scripted.Request) scripted.Reply {
		return scripted.Call("verdict", scripted.Args{"approve": true})
	}
	return s.goal(team{"reviewer": approve, "coder": func(r *scripted.Request) scripted.Reply {
		asked := r.LastUser()
		switch run := firstRunLine.FindStringSubmatch(asked); {
		case r.Last().Role == scripted.Tool:
			return scripted.Text("Change the list again")
		case run != nil:
			return scripted.Bash(run[1])
		case strings.Contains(asked, "# Merge conflicts"):
			return scripted.Bash("sed -i '/^=======/,/^>>>>>>>/d; /^<<<<<<</d' list")
		case strings.Contains(asked, "did not accept it"):
			return scripted.Bash("rm -f poison; sed -i 1s/.*/one/ list")
		}
		return scripted.Bash("sed -i 1s/.*/one/ list")
	}})
}

const followUpCheck = "grep -qx one list && test ! -e poison"

func listRepository(t *testing.T) string {
	return repository(t, map[string]string{"list": "1\n2\n3\n4\n5\n6\n7\n", "kept": "x\n"})
}

func TestAResultIsContinuedAndSyncedInACheckout(t *testing.T) {
	t.Parallel()
	s, dir := use(t, shared[modes[1]]), listRepository(t)
	s.cli(dir, 0, "run", "--accept", followUpCheck, "--protect", "kept", s.followUpGoal())
	branch := resultBranch(t, dir)
	id := strings.TrimPrefix(branch, "pi-harness/")
	history := func() string { return sh(t, dir, "git log --first-parent --format=%an "+branch+" | xargs") }
	s.cli(dir, 0, "apply", id)
	applied := sh(t, dir, "git stash -q; git rev-parse stash")

	// A person may change a protected file. The coder may not break the first check.
	sh(t, dir, "git checkout -q "+branch+"; echo mine > kept; git commit -qam mine; git checkout -q main")
	more := []string{"continue", id, "RUN git log -1 --format=%s > seen; touch poison", "--accept", "test -s seen", "--request-id", "once"}
	s.cli(dir, 0, more...)
	s.cli(dir, 0, more...)
	require.Equal(t, "Pi-Harness test Pi-Harness test\n", history())
	require.Equal(t, "mine\nmine\n", sh(t, dir, fmt.Sprintf("git show %s:seen %[1]s:kept; ! git cat-file -e %[1]s:poison", branch)))
	last := s.requests("coder")[len(s.requests("coder"))-1]
	require.Len(t, last.Messages, 11, "one conversation holds all three turns")
	require.Len(t, s.requests("reviewer"), 2)
	sh(t, dir, "git stash apply -q "+applied)
	require.Contains(t, s.cli(dir, 0, "apply", id).all, "seen")
	sh(t, dir, "git checkout -q .; rm seen")

	asked := len(s.requests("coder")) + len(s.requests("reviewer"))
	sh(t, dir, "sed -i s/7/seven/ list; git commit -qam clean")
	s.cli(dir, 0, "sync", id)
	require.Equal(t, asked, len(s.requests("coder"))+len(s.requests("reviewer")), "a clean merge asks no model")
	require.Equal(t, sh(t, dir, "git rev-parse main"), sh(t, dir, "git rev-parse "+branch+"^2"))
	require.NotContains(t, s.patch(id), "seven")

	for _, change := range []string{"sed -i s/1/uno/ list", "touch poison"} {
		sh(t, dir, change+"; git add -A; git commit -qm harder")
		s.cli(dir, 0, "sync", id)
	}
	require.Equal(t, "Pi-Harness Pi-Harness Pi-Harness Pi-Harness test Pi-Harness test\n", history())
	require.Equal(t, "kept list seen\none 2 3 4 5 6 seven\n", sh(t, dir, fmt.Sprintf("git ls-tree --name-only %s | xargs; git show %[1]s:list | xargs", branch)))
	require.Contains(t, s.cli(dir, 2, "sync", id, "--rebase").all, "a person's commit")
	require.Contains(t, s.cli(dir, 2, "sync", id, "--onto", "nowhere").all, `"nowhere"`)

	// A follow-up that fails leaves the branch, and its check, behind.
	s.cli(dir, 1, "continue", id, "RUN touch lost", "--accept", "false")
	s.cli(dir, 0, "fetch", id)
	s.cli(dir, 0, "continue", id, "RUN touch found")
	require.Equal(t, "found\n", sh(t, dir, "git diff --name-only "+branch+"^ "+branch))
	require.Regexp(t, `6 +continue +failed`, s.cli(dir, 0, "show", id).stdout)
}

func TestFollowUpsOfAGitSourceSurviveKillsAndOtherPeoplesPushes(t *testing.T) {
	t.Parallel()
	dir := listRepository(t)
	s := ownFleet(t, modes[0], sharedConfig()+fmt.Sprintf("git: [{url: %q, push: true}]\n", "file://"+dir))
	restart := func() {
		s.Processes[0].Kill()
		require.NoError(t, s.Processes[0].Start())
	}
	id := s.submit(&harnessv1.TaskSpec{
		Goal: s.followUpGoal(), Pipeline: "solo", Acceptance: []string{followUpCheck},
		Source: &harnessv1.Source{Git: &harnessv1.GitRemote{Url: "file://" + dir, Push: true}},
	})
	s.finish(id, succeeded)
	branch := "pi-harness/" + id

	sh(t, dir, "touch new; git add new; git commit -qm new")
	_, err := s.Client.Sync(s.ctx(), &harnessv1.SyncTaskRequest{Id: id, Rebase: true})
	require.NoError(t, err)
	s.finish(id, succeeded)
	require.Equal(t, sh(t, dir, "git rev-parse main"), sh(t, dir, "git rev-parse "+branch+"^"))

	// The second request waits behind the first, during which a person pushes.
	for _, name := range []string{"ask-first", "second", "ask-first"} {
		_, err := s.Client.Continue(s.ctx(), &harnessv1.ContinueTaskRequest{Id: id, Text: "RUN echo x >> " + name, RequestId: name})
		require.NoError(t, err)
	}
	restart()
	s.reach(id, waiting)
	sh(t, dir, "git checkout -q "+branch+"; touch mine; git add mine; git commit -qm mine; git checkout -q main")
	s.cli(dir, 0, "approve", id)
	restart()
	task := s.finish(id, succeeded)

	require.Len(t, task.GetRevisions(), 4)
	require.True(t, task.GetResult().GetVerified())
	require.Equal(t, task.GetResult().GetPushedCommit()+"\n", sh(t, dir, "git rev-parse "+branch))
	require.Equal(t, "Pi-Harness second Pi-Harness ask-first test mine Pi-Harness list\n", sh(t, dir, "git log --format=%an --name-only main.."+branch+" | xargs"))
	require.Equal(t, "x\n", sh(t, dir, "git show "+branch+":ask-first"))
}

func TestAForksInstructionReachesACoderFromTheReviewersStep(t *testing.T) {
	t.Parallel()
	s, dir := use(t, shared[modes[0]]), listRepository(t)
	id := strings.TrimSpace(s.cli(dir, 0, "run", "--detach", "--accept", followUpCheck, s.followUpGoal()).stdout)
	steps := s.finish(id, succeeded).GetUsage().GetSteps()
	fork, err := s.Client.Tasks.ForkTask(s.ctx(), &harnessv1.ForkTaskRequest{Id: id, Step: int32(steps), Instruction: "RUN touch renamed"})
	require.NoError(t, err)
	s.finish(fork.GetId(), succeeded)
	require.Contains(t, s.patch(fork.GetId()), "renamed")
}
