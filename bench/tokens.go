package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/piharness/pi-harness/bench/internal/bill"
	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/scripted"
)

// The job is to put back three lines that were cut from the Go standard library's container/list.
const (
	jobGoal   = "List.MoveAfter moves an element even when the mark is in another list. Fix it."
	jobSource = "list/list.go"
	jobTests  = "list/list_test.go"
	jobSymbol = "MoveAfter"
	jobCheck  = "go test ./list"
	jobFunc   = "func (l *List) MoveAfter(e, mark *Element) {\n"
	jobGuard  = "\tif e.list != l || e == mark || mark.list != l {\n\t\treturn\n\t}\n"
	// Every agent is billed at this model's prices.
	jobModel = "claude-sonnet-5-5"
)

// A codingAgent does the job in a repository, asking the given model.
type codingAgent struct {
	name string
	// conversations is how many it needs. If more requests than that miss the cache, the count is wrong.
	conversations int
	calls         func(repository string) jobCalls
	run           func(ctx context.Context, repository string, model *scripted.Server) error
}

// jobCalls are the job's steps, in one agent's own tools.
type jobCalls struct{ search, read, edit, test scripted.Reply }

// reply plays a model that takes the same steps in every agent, and skips only the reading of what it has been shown.
func (c jobCalls) reply(r *scripted.Request) scripted.Reply {
	hasRead := r.Mentions("func (l *List) lazyInit()") && r.Mentions("func TestRemove(")
	switch {
	case r.Offers("verdict") && r.Mentions("+\t"+strings.Split(jobGuard, "\n")[0][1:]):
		return scripted.Call("verdict", scripted.Args{"approve": true, "comments": "The guard matches MoveBefore's, and the old tests cover it."})
	case !hasRead && r.Step() == 0:
		return c.search
	case !hasRead && r.Step() == 1:
		return c.read
	case !hasRead || r.Step() > 4:
		return scripted.HTTPError(400, "the job went astray after: "+r.LastResult())
	case r.Offers("handoff"):
		return scripted.Call("handoff", scripted.Args{
			"to": "coder", "targets": []string{jobSource, jobTests}, "acceptance": []string{jobCheck},
			"spec": "MoveAfter in list/list.go lacks the guard that MoveBefore has: it has to do nothing when e or mark is not in l, or when they " +
				"are the same element. Add it. The tests in list/list_test.go cover this already and fail now. Change nothing else.",
		})
	case strings.Contains(r.LastResult(), "ok  \texample.com/container/list"):
		return scripted.Text("Ignore a foreign mark in MoveAfter\n\nIt now has the same guard as MoveBefore. `go test ./list` passes.")
	case r.Step() == 0 || strings.Contains(r.LastResult(), "func TestRemove(") || strings.Contains(r.LastResult(), "lazyInit()"):
		return c.edit
	}
	return c.test
}

// tokens counts what one job is billed in each agent. The replies are scripted, so this measures overhead and not skill.
func (b *bench) tokens(ctx context.Context) error {
	b.stopContestants()
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	settings, err := config.Parse("prices", []byte("models: {default: {api: anthropic-messages, model: "+jobModel+"}}"))
	if err != nil {
		return err
	}
	price := settings.Models[config.DefaultModel].Price
	table := report.Table{
		Title:   "Tokens for a scripted three-line fix, from a cold cache, at the prices of " + jobModel,
		Columns: []string{"agent", "requests", "written to the cache", "read from it", "output", "billed, as input tokens"},
	}
	solo, pipeline, claude := b.harnessAgent("solo", 1), b.harnessAgent("plan-code-review", 3), b.claudeAgent()
	billed := map[string]float64{}
	for _, agent := range []codingAgent{solo, pipeline, b.piAgent(), b.codexAgent(), claude} {
		charges, err := b.doJob(ctx, agent)
		if err != nil {
			return fmt.Errorf("%s: %w", agent.name, err)
		}
		billed[agent.name] = charges.Tokens(price)
		table.Add(agent.name, strconv.Itoa(charges.Requests), report.Number(float64(charges.CacheWrite)), report.Number(float64(charges.CacheRead)),
			strconv.Itoa(charges.Output), report.Number(billed[agent.name]))
	}
	table.Print(b.out)
	b.judgeRatio("stock Claude Code's billed tokens ÷ those of `solo` (overhead, not skill)", billed[claude.name]/billed[solo.name], 2)
	b.judgeRatio("the same ÷ those of `plan-code-review`", billed[claude.name]/billed[pipeline.name], 1)
	return nil
}

func (b *bench) doJob(ctx context.Context, agent codingAgent) (*bill.Bill, error) {
	repository, err := b.jobRepository(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var charges bill.Bill
	var unreadable error
	calls := agent.calls(repository)
	model, err := scripted.Start(func(r *scripted.Request) scripted.Reply {
		reply := calls.reply(r)
		said := reply.Text
		for _, call := range reply.Calls {
			said += call.Name + call.Arguments
		}
		mu.Lock()
		defer mu.Unlock()
		unreadable = cmp.Or(unreadable, charges.Add(r.Body, said))
		return reply
	})
	if err != nil {
		return nil, err
	}
	err = agent.run(ctx, repository, model)
	model.Close()
	mu.Lock()
	defer mu.Unlock()
	source, unread := os.ReadFile(filepath.Join(repository, jobSource))
	switch err := errors.Join(err, unreadable, unread); {
	case err != nil:
		return nil, err
	case !strings.Contains(string(source), jobFunc+jobGuard):
		return nil, errors.New("the bug is not fixed")
	case charges.Cold != agent.conversations:
		return nil, fmt.Errorf("%d requests missed the cache, and %d should have", charges.Cold, agent.conversations)
	}
	return &charges, nil
}

func (b *bench) jobRepository(ctx context.Context) (string, error) {
	dir, err := b.NewDir("container")
	if err != nil {
		return "", err
	}
	goSource, err := workload.GoSource()
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(goSource, "container"))); err != nil {
		return "", err
	}
	source, err := os.ReadFile(filepath.Join(dir, jobSource))
	if err != nil {
		return "", err
	}
	broken := strings.Replace(string(source), jobFunc+jobGuard, jobFunc, 1)
	if broken == string(source) {
		return "", errors.New("this Go's container/list lacks the lines that the job puts back")
	}
	if err := writeFile(filepath.Join(dir, jobSource), broken); err != nil {
		return "", err
	}
	_, err = shell(ctx, dir, nil, `printf 'module example.com/container\n\ngo 1.22\n' >go.mod && git init -q -b main && git add -A &&
		git -c user.name=bench -c user.email=bench@example.com commit -q -m start`)
	return dir, err
}
