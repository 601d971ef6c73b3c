package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/fleet"
)

// An acpAgent is another maker's agent, which runs both bare and under the harness.
type acpAgent struct {
	runtime, api, model string
	stock               func(*scripted.Server) stockProgram
	command             func(string) scripted.Reply
}

var acpAgents = []acpAgent{
	{"claude", scripted.Messages, jobModel, stockClaude, func(text string) scripted.Reply { return scripted.Call("Bash", scripted.Args{"command": text}) }},
	{"codex", scripted.Responses, "gpt-6.2-sol", stockCodex, codexCommand},
}

// agentOverhead times the same session in an agent alone and under `run --agent`. Each reply takes a second.
func (b *bench) agentOverhead(ctx context.Context) error {
	table := report.Table{Title: "Another maker's agent, with a second for each reply", Columns: []string{"agent", "steps", "bare, s", "with `run --agent`, s", "added"}}
	for _, agent := range acpAgents {
		for _, steps := range []int{5, 50} {
			bare, harnessed, err := b.timeAgent(ctx, agent, steps)
			if err != nil {
				return fmt.Errorf("%s: %w", agent.runtime, err)
			}
			added := 100 * (harnessed.Seconds()/bare.Seconds() - 1)
			table.Add(agent.runtime, strconv.Itoa(steps), report.Number(bare.Seconds()), report.Number(harnessed.Seconds()), fmt.Sprintf("%.1f%%", added))
			b.targets.Add(fmt.Sprintf("time added to %d steps of %s", steps, agent.runtime), fmt.Sprintf("%.1f%%", added), "5%", report.Verdict(added < 5))
		}
	}
	table.Print(b.out)
	return nil
}

func (b *bench) timeAgent(ctx context.Context, agent acpAgent, steps int) (bare, harnessed time.Duration, err error) {
	var length, finished atomic.Int64
	model, err := scripted.Start(func(r *scripted.Request) scripted.Reply {
		switch {
		case len(r.Tools) == 0 || r.Model != agent.model || r.Mentions("generate a very short title"):
			return scripted.Text(`{"title": "A title"}`).After(time.Second)
		case int64(r.Step()) < length.Load():
			return agent.command(fmt.Sprintf("echo %d | tee -a steps.txt", r.Step())).After(time.Second)
		}
		finished.Add(1)
		return scripted.Text("Done.").After(time.Second)
	})
	if err != nil {
		return 0, 0, err
	}
	defer model.Close()
	root, rootErr := fleet.Root()
	tools, toolsErr := filepath.EvalSymlinks(filepath.Join(root, ".tools"))
	repository, err := b.jobRepository(ctx)
	if err := errors.Join(rootErr, toolsErr, err); err != nil {
		return 0, 0, err
	}
	err = b.withHome(ctx, func(h *home) error {
		config := fmt.Sprintf("models: {default: {api: %s, base_url: %q, model: %s}}\nsandbox: {read: [%q]}", agent.api, model.BaseURL(agent.api), agent.model, tools)
		if err := writeFile(filepath.Join(h.dir, "harness.yaml"), config); err != nil {
			return err
		}
		env := append(h.env, "PATH="+b.Bin+":"+filepath.Join(tools, "agents/bin")+":"+os.Getenv("PATH"))
		// The first run starts the server. Neither side runs a suite.
		for _, n := range []int{1, steps} {
			length.Store(int64(n))
			began := time.Now()
			if _, err := shell(ctx, repository, env, "pi-harness run Count --pipeline solo --suite none --accept 'test -s steps.txt' --agent "+agent.runtime); err != nil {
				return err
			}
			harnessed = time.Since(began)
		}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	bare, err = b.timeStock(ctx, repository, agent.stock(model))
	if err == nil && finished.Load() != 3 {
		err = errors.New("a session did not reach its last step")
	}
	return bare, harnessed, err
}
