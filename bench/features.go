package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A feature is one row of the table of interfaces.
type feature struct {
	name, size string
	// proof is text from the far end of the input, which every answer has to hold.
	proof string
	// through has the CLI, REST, the Go client, the Python client and MCP, or nil for one that lacks the feature.
	through [5]probe
}

func features(u *user, in *input) []feature {
	long, edited := in.long.GetId(), in.edited.GetId()
	steps, tasks := fmt.Sprint(in.steps, " steps"), fmt.Sprint(in.tasks, " tasks")
	files, changes := fmt.Sprint(in.files, " files"), fmt.Sprint(in.changes, " changed files")
	lastStep, lastChange := fmt.Sprint(in.steps+1), workload.Path(in.changes-1)
	// The scripted model numbers its calls from zero.
	lastCall := fmt.Sprintf(`s%d`, in.steps-1)
	cli := func(args ...string) probe { return u.cli(in.repository, args...) }
	return []feature{
		{"show a task", steps, long, [5]probe{
			cli("show", long), u.rest("/v1/tasks/" + long),
			func(ctx context.Context) (string, error) {
				task, err := u.client.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: long})
				return task.GetId(), err
			},
			u.python(`client.get(%q).id`, long),
		}},
		{"list its events", steps, "task.end", [5]probe{
			cli("events", long, "--json"), u.pages("/v1/tasks/"+long+"/events?", "after_seq"),
			func(ctx context.Context) (last string, _ error) {
				for event, err := range u.client.Journal(ctx, &harnessv1.ListEventsRequest{Id: long}) {
					if last = event.GetType(); err != nil {
						return "", err
					}
				}
				return last, nil
			},
		}},
		{"follow it from its start", steps, "SUCCEEDED", [5]probe{
			cli("attach", long, "--json"), u.stream("/v1/tasks/" + long + "/events"),
			func(ctx context.Context) (string, error) {
				var last *harnessv1.Event
				for item, err := range u.client.Watch(ctx, long, 0, false) {
					if last = item.GetEvent(); err != nil {
						return "", err
					}
				}
				return last.GetTaskEnd().GetState().String(), nil
			},
			u.python(`list(client.stream(%q))[-1].task_end.state`, long), u.mcp("follow_task", "id", long),
		}},
		{"trace it (REST: for the console)", steps, lastStep, [5]probe{cli("trace", long), u.rest("/console/api/tasks/" + long + "/progress")}},
		{"its last model request", steps, lastCall, [5]probe{
			cli("trace", long, "--request", lastStep), u.rest("/v1/tasks/" + long + "/request?step=" + lastStep),
			func(ctx context.Context) (string, error) {
				sent, err := u.client.Tasks.GetModelRequest(ctx, &harnessv1.GetModelRequestRequest{Id: long, Step: int32(in.steps + 1)})
				return sent.GetBody(), err
			},
		}},
		{"export it for Pi", steps, lastCall, [5]probe{cli("export", long)}},
		{"list tasks", tasks, in.oldest, [5]probe{
			cli("list", "--limit", "0", "--label", in.label), u.pages("/v1/tasks?page_size=1000&labels="+in.label+"&", "page_token"),
			func(ctx context.Context) (string, error) {
				all, err := gather.Tasks(ctx, u.client.Tasks, &harnessv1.ListTasksRequest{Labels: []string{in.label}}, in.tasks)
				if len(all) == 0 {
					return "", err
				}
				return all[len(all)-1].GetId(), err
			},
		}},
		{"search them", tasks, in.oldest, [5]probe{
			cli("list", "--limit", "0", "--search", in.label+"."), u.pages("/v1/tasks?page_size=1000&search="+in.label+".&", "page_token"),
		}},
		{"sum them up", tasks, fmt.Sprintf(`"succeeded":%d`, in.tasks), [5]probe{cli("stats", "--label", in.label, "--json")}},
		{"upload again, submit, wait", files, lastWords, [5]probe{
			cli("run", "--pipeline", "solo", "--model", "editor", idleGoal), nil,
			func(ctx context.Context) (string, error) {
				source, err := repository.Upload(ctx, u.client, in.repository)
				if err != nil {
					return "", err
				}
				task, err := systems.Succeed(ctx, u.client, &harnessv1.TaskSpec{Goal: idleGoal, Pipeline: "solo", Model: "editor", Source: source})
				return task.GetResult().GetSummary(), err
			},
			u.python(`client.wait(client.submit(api.TaskSpec(goal=%q, pipeline="solo", model="editor", source=client.upload(%q))).id).result.summary`, idleGoal, in.repository),
		}},
		{"the same from a ref", files, lastWords, [5]probe{cli("run", "--ref", "HEAD", "--pipeline", "solo", "--model", "editor", idleGoal)}},
		{"list the changes, with renames", changes, lastChange, [5]probe{
			cli("diff", edited, "--stat"), u.rest("/v1/tasks/" + edited + "/diff?summary_only=true&find_renames=true"),
		}},
		{"get the patch", changes, lastChange, [5]probe{
			cli("diff", edited), u.rest("/v1/tasks/" + edited + "/diff"),
			func(ctx context.Context) (string, error) {
				var patch strings.Builder
				err := repository.WritePatch(ctx, u.client, &harnessv1.GetDiffRequest{Id: edited}, &patch)
				return patch.String(), err
			},
			u.python(`client.patch(%q)[-8192:]`, edited),
		}},
		{"fetch the branch again", changes, "pi-harness/" + edited, [5]probe{
			cli("fetch", edited), nil,
			func(ctx context.Context) (string, error) {
				return repository.Fetch(ctx, u.client, in.edited, in.repository)
			},
			nil, u.mcp("fetch_result", "id", edited, "repository", in.repository),
		}},
	}
}

// stepFeatures start from one of the last steps of the long task.
func stepFeatures(u *user, in *input) []feature {
	long, steps, step := in.long.GetId(), fmt.Sprint(in.steps, " steps"), fmt.Sprint(in.steps)
	return []feature{
		{"trace one step", steps, step, [5]probe{u.cli("", "trace", long, "--step", step)}},
		{"diff at a step", steps, in.long.GetBaseSnapshot(), [5]probe{
			u.cli("", "diff", long, "--step", step, "--json"), u.rest("/v1/tasks/" + long + "/diff?step=" + step),
			func(ctx context.Context) (string, error) {
				diff, err := u.client.Tasks.GetDiff(ctx, &harnessv1.GetDiffRequest{Id: long, Step: int32(in.steps)})
				return diff.GetBaseSnapshot(), err
			},
		}},
		{"fork at a step, wait", steps, "SUCCEEDED", [5]probe{
			u.cli("", "fork", long, "--step", step, "--json"), u.post("/v1/tasks/"+long+":fork", `{"step":`+step+`}`),
			func(ctx context.Context) (string, error) {
				fork, err := u.client.Tasks.ForkTask(ctx, &harnessv1.ForkTaskRequest{Id: long, Step: int32(in.steps)})
				if err != nil {
					return "", err
				}
				return u.await(fork.GetId())(ctx)
			},
		}},
	}
}

// followUps come last, since they add commits to the repository.
func followUps(u *user, in *input) []feature {
	id, dir, files := in.followed.GetId(), in.repository, fmt.Sprint(in.files, " files")
	end := u.await(id)
	// The Go client reads the task's branch as the task now describes it.
	throughGo := func(ask func(context.Context, *harnessv1.Task) (*harnessv1.Task, error)) probe {
		return func(ctx context.Context) (string, error) {
			task, err := u.client.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: id})
			if err == nil {
				_, err = ask(ctx, task)
			}
			return "", err
		}
	}
	cache := repository.WithCache(filepath.Join(u.dir, "imports"))
	commit := func(ctx context.Context) (string, error) {
		_, err := shell(ctx, dir, nil, "echo >>notes && git add notes && git -c user.name=bench -c user.email=bench@example.com commit -qm more")
		return "", err
	}
	return []feature{
		{"continue, wait", files, "SUCCEEDED", [5]probe{
			inTurn(u.cli(dir, "continue", id, idleGoal, "--detach"), end),
			// REST cannot look at the checkout for new commits on the task's branch, as the others do.
			u.post("/v1/tasks/"+id+":continue", fmt.Sprintf(`{"text":%q}`, idleGoal)),
			inTurn(throughGo(func(ctx context.Context, task *harnessv1.Task) (*harnessv1.Task, error) {
				return repository.Continue(ctx, u.client, task, dir, &harnessv1.ContinueTaskRequest{Text: idleGoal}, cache)
			}), end),
			inTurn(u.python(`client.continue_(%q, %q, repository=%q).id`, id, idleGoal, dir), end),
			inTurn(u.mcp("continue_task", "id", id, "text", idleGoal, "repository", dir), end),
		}},
		{"commit, sync, wait", files, "SUCCEEDED", [5]probe{
			inTurn(commit, u.cli(dir, "sync", id, "--detach"), end), nil,
			inTurn(commit, throughGo(func(ctx context.Context, task *harnessv1.Task) (*harnessv1.Task, error) {
				return repository.Sync(ctx, u.client, task, dir, &harnessv1.SyncTaskRequest{}, cache)
			}), end),
			inTurn(commit, u.python(`client.sync(%q, repository=%q).id`, id, dir), end),
			inTurn(commit, u.mcp("sync_task", "id", id, "repository", dir), end),
		}},
	}
}
