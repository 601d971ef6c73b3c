package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var commandInBrief = regexp.MustCompile("(?m)^# Your part\n\nRUN (.*)$")

// fanOut is a planner that hands each command to a coder of its own.
func fanOut(acceptance []string, commands ...string) scripted.Script {
	var handoffs scripted.Reply
	for _, command := range commands {
		handoffs = handoffs.And("handoff", scripted.Args{"to": "coder", "spec": "RUN " + command, "acceptance": acceptance})
	}
	return scripted.Steps(handoffs, scripted.Text("I have no other plan."))
}

// runsItsCommand is a coder that does what fanOut says, or else runs the given command.
func runsItsCommand(otherwise string) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Text("Done.")
		}
		if match := commandInBrief.FindStringSubmatch(r.Brief()); match != nil {
			return scripted.Bash(match[1])
		}
		return scripted.Bash(otherwise)
	}
}

func TestEightCodersWorkAtOnceAndAllTheirChangesAreDelivered(t *testing.T) {
	inBothModes(t, func(s *site) {
		var commands []string
		for i := range 8 {
			commands = append(commands, fmt.Sprintf("echo %d > part%[1]d", i))
		}
		var started sync.WaitGroup
		started.Add(len(commands))
		dir := repository(s.T, nil)
		s.cli(dir, 0, "run", "--accept", "test $(cat part* | wc -l) = 8", s.goal(team{
			"planner": fanOut(nil, commands...),
			"coder": func(r *scripted.Request) scripted.Reply {
				// None gets its first reply until all have asked.
				if r.Step() == 0 {
					started.Done()
					started.Wait()
				}
				return runsItsCommand("false")(r)
			},
		}))
		require.Len(s, strings.Fields(sh(s.T, dir, "git ls-tree --name-only "+resultBranch(s.T, dir))), 8)
	})
}

func TestRenamesDeletionsBinariesAndConflictsMerge(t *testing.T) {
	inBothModes(t, func(s *site) {
		lines := "one\ntwo\nthree\nfour\nfive\nsix\nseven\neight\n"
		dir := repository(s.T, map[string]string{"old": lines, "doomed": "x\n", "picture": "\x00\x01", "contested": "base\n"})
		planner := fanOut(nil,
			"git mv old new; rm doomed; echo left > contested",
			`sed -i s/two/TWO/ old; printf '\0\2' > picture; echo right > contested`)

		report := s.cli(dir, 1, "run", s.goal(team{"planner": planner, "coder": runsItsCommand("true")})).all
		require.Contains(s, report, "contested")
		require.Empty(s, resultBranch(s.T, dir))

		s.cli(dir, notVerified, "run", s.goal(team{"planner": planner, "coder": runsItsCommand("grep -q '^<<<<<<<' contested && echo both > contested")}))
		branch := resultBranch(s.T, dir)
		require.Equal(s, "contested\nnew\npicture\n", sh(s.T, dir, "git ls-tree --name-only "+branch))
		require.Equal(s, "both\n"+strings.Replace(lines, "two", "TWO", 1)+"\x00\x02",
			sh(s.T, dir, fmt.Sprintf("for f in contested new picture; do git cat-file blob %s:$f; done", branch)))
	})
}

func TestChangesThatPassAloneAndFailTogetherAreNotDelivered(t *testing.T) {
	inBothModes(t, func(s *site) {
		id := s.submit(&harnessv1.TaskSpec{Goal: s.goal(team{
			"planner": fanOut([]string{"test $(ls | wc -l) -le 1"}, "touch a", "touch b"), "coder": runsItsCommand("true"),
		})})
		task := s.finish(id, failed)
		require.Equal(s, "checks_failed", task.GetFailure().GetReason())
		require.Nil(s, task.GetResult())
	})
}

func TestAReceiverFetchesWhatItsHandoffRefersTo(t *testing.T) {
	inBothModes(t, func(s *site) {
		id := s.submit(&harnessv1.TaskSpec{Goal: s.goal(team{
			"planner": scripted.Steps(scripted.Bash("echo the-$((6*7))-finding"),
				scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "See my finding.", "context_refs": []string{"1"}, "artifacts": []string{"report"}})),
			"coder": scripted.Steps(scripted.Call("context", `{"ref":"planner-1:1"}`), scripted.Text("Done."), scripted.Bash("touch report"), scripted.Text("Done.")),
		})})
		s.finish(id, succeeded)
		coder := s.requests("coder")
		require.False(s, coder[0].Mentions("the-42-finding"))
		require.Contains(s, coder[1].LastResult(), "the-42-finding")
		require.Contains(s, coder[2].LastUser(), "report")
	})
}

func TestAHandoffThatNoWorkerServesSaysSoAndTimesOut(t *testing.T) {
	inBothModes(t, func(s *site) {
		config := "pipelines:\n  patient:\n    stages: [{agent: nobody}]\n"
		id := s.submit(&harnessv1.TaskSpec{Goal: "Anyone?", Pipeline: "patient", Config: config})
		s.reach(id, waiting)
		require.Contains(s, s.cli("", 0, "show", id).stdout, "no worker has claimed the handoff to nobody")
		s.cli("", 0, "cancel", id)

		id = s.submit(&harnessv1.TaskSpec{Goal: "Anyone?", Pipeline: "unserved"})
		require.Equal(s, "handoff_timeout", s.finish(id, failed).GetFailure().GetReason())
	})
}

// BenchmarkEightCodersAgainstOne reports how much longer eight coders take than one, when a step takes a second.
func BenchmarkEightCodersAgainstOne(b *testing.B) {
	timed := func(coders int) float64 {
		var commands []string
		for i := range coders {
			commands = append(commands, fmt.Sprintf("echo %d > part%[1]d", i))
		}
		slow := func(r *scripted.Request) scripted.Reply { return runsItsCommand("false")(r).After(time.Second) }
		goal := (&site{}).goal(team{"planner": fanOut(nil, commands...), "coder": slow})
		client, began := shared[modes[1]].Client, time.Now()
		task, err := client.Submit(b.Context(), &harnessv1.TaskSpec{Goal: goal, Acceptance: []string{"test -f part0"}})
		require.NoError(b, err)
		task, err = client.Wait(b.Context(), task.GetId())
		require.NoError(b, err)
		require.Len(b, task.GetResult().GetVerification().GetChanges(), coders)
		return time.Since(began).Seconds()
	}
	var one, eight float64
	for b.Loop() {
		one, eight = one+timed(1), eight+timed(8)
	}
	b.ReportMetric(eight/one, "eight/one")
}
