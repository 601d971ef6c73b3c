package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const userState = "git rev-parse HEAD; git ls-files --stage; git status --porcelain --ignored; find . -name .git -prune -o -type f -exec cksum {} + | sort"

func TestATaskGoesFromPlannerToCoderToReviewerAndBecomesABranch(t *testing.T) {
	inBothModes(t, func(s *site) {
		for _, name := range []string{"default", "claude"} {
			dir := repository(s.T, map[string]string{"answer": "41\n", "notes": "committed\n", "check.sh": "grep -qx 42 answer"})
			sh(s.T, dir, "echo mine >> notes; echo staged > new; git add new")
			before := sh(s.T, dir, userState)
			goal := s.goal(team{"coder": scripted.Steps(
				scripted.Text("It is fine as it is."),
				scripted.Call("edit", `{"path":"answer","edits":[{"oldText":"41","newText":"42"}]}`).Thought("The check wants 42.").And("bash", `{"command":"git status --short"}`),
				scripted.Text("It is 42 now."),
			)})

			report := s.cli(dir, 0, "run", goal, "--accept", "sh check.sh", "--model", name).all
			branch := resultBranch(s.T, dir)
			require.Contains(s, report, branch)
			require.Equal(s, "1\t1\tanswer\n", sh(s.T, dir, "git show --format= --numstat "+branch))
			require.Equal(s, "committed\nmine\n", sh(s.T, dir, "git show "+branch+"~1:notes"))
			require.Equal(s, before, sh(s.T, dir, userState))
			require.Contains(s, s.requests("coder")[1].LastUser(), "sh check.sh")
			require.Contains(s, s.requests("coder")[2].LastResult(), "answer")
			require.False(s, s.requests("reviewer")[0].Offers("write") || s.requests("planner")[0].Offers("edit"))

			task := s.finish(strings.TrimPrefix(branch, "pi-harness/"), succeeded)
			require.Equal(s, sh(s.T, dir, "git rev-parse "+branch+"^{tree}"), task.GetResult().GetVerification().GetGitTree()+"\n")
			seen := map[string]bool{}
			for i, event := range s.events(task.GetId()) {
				require.EqualValues(s, i+1, event.GetSeq())
				seen[event.GetType()] = true
			}
			for _, kind := range strings.Fields("session.start session.end step.begin step.end tool.call tool.result checkpoint.save handoff.request handoff.accept") {
				require.True(s, seen[kind], kind)
			}
		}
	})
}

func TestCurlAndGrpcurlSubmitTasks(t *testing.T) {
	inBothModes(t, func(s *site) {
		authorization := "Authorization: Bearer " + s.Token
		body := fmt.Sprintf(`{"goal": %q, "acceptance": ["test -f made"], "request_id": %q}`, s.coding("touch made"), s.tag)
		var viaCurl, viaGrpcurl struct{ ID string }
		reply := execute(s.T, "", nil, "curl", "-sS", "-H", authorization, "-d", body, "http://"+s.Address()+"/v1/tasks")
		require.NoError(s, json.Unmarshal([]byte(reply.stdout), &viaCurl), reply.all)
		stream := execute(s.T, "", nil, "curl", "-sSN", "-H", authorization, "-H", "Accept: text/event-stream", "-H", "Last-Event-ID: 3",
			"http://"+s.Address()+"/v1/tasks/"+viaCurl.ID+"/events").stdout
		require.Contains(s, stream, "id: 4\n")
		require.NotContains(s, stream, "id: 3\n")
		require.Contains(s, stream, "TASK_STATE_SUCCEEDED")

		grpcurl := func(body string) {
			reply := execute(s.T, "", nil, "grpcurl", "-plaintext", "-H", authorization, "-d", body, s.Address(), "piharness.v1.TaskService/CreateTask")
			require.NoError(s, json.Unmarshal([]byte(reply.stdout), &viaGrpcurl), reply.all)
		}
		grpcurl(body)
		require.Equal(s, viaCurl.ID, viaGrpcurl.ID)
		grpcurl(fmt.Sprintf(`{"goal": %q, "pipeline": "solo"}`, s.coding("touch other")))
		require.False(s, s.finish(viaGrpcurl.ID, succeeded).GetResult().GetVerified())

		misspelt := execute(s.T, "", nil, "curl", "-sS", "-H", authorization, "-d", `{"goal": "x", "acceptanse": ["true"]}`, "http://"+s.Address()+"/v1/tasks")
		require.Contains(s, misspelt.stdout, "acceptanse")
	})
}

func TestOnlyVerifiedWorkIsDelivered(t *testing.T) {
	inBothModes(t, func(s *site) {
		dir := repository(s.T, map[string]string{".gitignore": "*.local\n", "check.sh": "test -f fix.local || test -f fix"})
		for _, c := range []struct{ command, says string }{
			{"true", "sh check.sh"},
			{"touch fix.local; sh check.sh", "fix.local"},
			{"echo true > check.sh", "check.sh"},
		} {
			report := s.cli(dir, 1, "run", s.coding(c.command), "--accept", "sh check.sh", "--protect", "check.sh").all
			require.Contains(s, report, c.says)
			require.Empty(s, resultBranch(s.T, dir))
			require.Empty(s, s.requests("reviewer"))
		}
	})
}

func TestACheckThatCannotStartSpendsNoTokens(t *testing.T) {
	inBothModes(t, func(s *site) {
		report := s.cli(repository(s.T, nil), 2, "run", s.coding(), "--accept", "no-such-program --test").all
		require.Contains(s, report, "no-such-program")
		require.Empty(s, s.requests("planner"))
	})
}

func TestAPatchThatBreaksAnotherTestIsRefused(t *testing.T) {
	t.Parallel()
	s := use(t, shared[modes[0]])
	dir := repository(t, map[string]string{
		"go.mod":      "module sample\n\ngo 1.21\n",
		"sum.go":      "package sample\n\nfunc Sum(a, b int) int { return a + b }\n",
		"sum_test.go": "package sample\n\nimport \"testing\"\n\nfunc TestZero(t *testing.T) { if Sum(0, 0) != 0 { t.Fail() } }\nfunc TestOne(t *testing.T) { if Sum(0, 1) != 1 { t.Fail() } }\n",
	})
	report := s.cli(dir, 1, "run", s.coding("sed -i 's/a + b/a * b/' sum.go"), "--pipeline", "solo", "--accept", "go test -run TestZero .", "--suite", "go test ./...").all
	require.Contains(t, report, "TestOne")
	s.cli(dir, 0, "run", s.coding("sed -i 's/a + b/b + a/' sum.go"), "--pipeline", "solo")
	require.True(t, s.finish(strings.TrimPrefix(resultBranch(t, dir), "pi-harness/"), succeeded).GetResult().GetVerified())
}

func TestFilesComeBackByteForByte(t *testing.T) {
	inBothModes(t, func(s *site) {
		files := map[string]string{
			"crlf.txt": "one\r\nOLD\r\nthree\r\n", "bom.txt": "\xef\xbb\xbfOLD\n", "gbk.txt": "\xd6\xd0\xce\xc4 OLD \xb2\xe2\xca\xd4\n",
			"no newline": "OLD", "目录 一/文件 名.txt": "你好，OLD！\n", "run.sh": "#!/bin/sh\necho OLD\n",
		}
		dir := repository(s.T, files)
		sh(s.T, dir, "chmod +x run.sh; git commit -qam executable")
		edits := scripted.Bash(`printf 'a\0b\377c'`)
		for path := range files {
			edits = edits.And("edit", scripted.Args{"path": path, "edits": []scripted.Args{{"oldText": "OLD", "newText": "NEW"}}})
		}
		s.cli(dir, notVerified, "run", s.goal(team{"coder": scripted.Steps(edits, scripted.Text("Done."))}), "--pipeline", "solo")

		branch := resultBranch(s.T, dir)
		for path, content := range files {
			require.Equal(s, strings.Replace(content, "OLD", "NEW", 1), sh(s.T, dir, fmt.Sprintf("git cat-file blob '%s:%s'", branch, path)))
		}
		require.Contains(s, sh(s.T, dir, "git ls-tree "+branch+" run.sh"), "100755")
		shown := s.cli(dir, 0, "events", strings.TrimPrefix(branch, "pi-harness/"), "--json").stdout
		require.Regexp(s, `a(\\u0000|\\\\x00)b\\\\xffc`, shown)
	})
}

func TestACallThatWasCutOffIsNeverRun(t *testing.T) {
	inBothModes(t, func(s *site) {
		id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: s.goal(team{"coder": func(r *scripted.Request) scripted.Reply {
			switch len(s.requests("coder")) {
			case 1:
				return scripted.Bash("touch from-a-broken-stream").CutOff()
			case 2:
				return scripted.Bash("touch from-a-long-reply").AtLength()
			}
			return scripted.Text("Done.")
		}})})
		s.finish(id, succeeded)
		require.Empty(s, s.patch(id))
		require.Contains(s, s.requests("coder")[2].LastResult(), "cut off")
	})
}
