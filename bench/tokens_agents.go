package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/fleet"
)

// piCalls suit Pi and Pi-Harness, whose tools take the same arguments.
func piCalls(string) jobCalls {
	return jobCalls{
		search: scripted.Bash("grep -rn " + jobSymbol + " --include=*.go ."),
		read:   scripted.Call("read", scripted.Args{"path": jobSource}).And("read", scripted.Args{"path": jobTests}),
		edit:   scripted.Call("edit", scripted.Args{"path": jobSource, "edits": []scripted.Args{{"oldText": jobFunc, "newText": jobFunc + jobGuard}}}),
		test:   scripted.Bash(jobCheck),
	}
}

func (b *bench) harnessAgent(pipeline string, sessions int) codingAgent {
	run := func(ctx context.Context, repository string, model *scripted.Server) error {
		return b.withHome(ctx, func(h *home) error {
			config := fmt.Sprintf("models: {default: {api: anthropic-messages, base_url: %q, model: %s}}", model.BaseURL(scripted.Messages), jobModel)
			if err := writeFile(filepath.Join(h.dir, "harness.yaml"), config); err != nil {
				return err
			}
			// `run` succeeds only if the fix is verified.
			_, err := shell(ctx, repository, h.env, "pi-harness run --pipeline "+pipeline+" '"+jobGoal+"' && "+
				"git merge -q --ff-only $(git for-each-ref --format='%(refname)' refs/heads/pi-harness)")
			return err
		})
	}
	return codingAgent{name: "Pi-Harness, `" + pipeline + "`", conversations: sessions, calls: piCalls, run: run}
}

func (b *bench) piAgent() codingAgent {
	run := func(ctx context.Context, repository string, model *scripted.Server) error {
		return b.runStock(ctx, repository, stockProgram{
			command: []string{"clients/pi/node_modules/.bin/pi", "-p", "--offline", "--provider", "anthropic", "--model", jobModel},
			env:     []string{"PI_TELEMETRY=0", "ANTHROPIC_API_KEY=none"},
			files:   map[string]string{".pi/agent/models.json": fmt.Sprintf(`{"providers": {"anthropic": {"baseUrl": %q}}}`, model.BaseURL(scripted.Messages))},
		})
	}
	return codingAgent{name: "stock Pi", conversations: 1, calls: piCalls, run: run}
}

func (b *bench) claudeAgent() codingAgent {
	calls := func(repository string) jobCalls {
		source := filepath.Join(repository, jobSource)
		return jobCalls{
			search: scripted.Call("Bash", piCalls("").search.Calls[0].Arguments),
			read:   scripted.Call("Read", scripted.Args{"file_path": source}).And("Read", scripted.Args{"file_path": filepath.Join(repository, jobTests)}),
			edit:   scripted.Call("Edit", scripted.Args{"file_path": source, "old_string": jobFunc, "new_string": jobFunc + jobGuard}),
			test:   scripted.Call("Bash", scripted.Args{"command": jobCheck}),
		}
	}
	run := func(ctx context.Context, repository string, model *scripted.Server) error {
		return b.runStock(ctx, repository, stockClaude(model))
	}
	return codingAgent{name: "stock Claude Code", conversations: 1, calls: calls, run: run}
}

func stockClaude(model *scripted.Server) stockProgram {
	return stockProgram{
		command: []string{".tools/agents/bin/claude", "-p", "--allowedTools", "Bash", "--permission-mode", "acceptEdits", "--model", jobModel},
		env:     []string{"ANTHROPIC_BASE_URL=" + model.BaseURL(scripted.Messages), "ANTHROPIC_API_KEY=none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
	}
}

// Codex speaks only OpenAI's protocol, and with this model it calls its tools from JavaScript.
const codexSettings = `model = "gpt-6.2-sol"
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "danger-full-access"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
[model_providers.scripted]
name = "scripted"
base_url = %q
env_key = "SCRIPTED_KEY"
wire_api = "responses"
`

func (b *bench) codexAgent() codingAgent {
	calls := func(string) jobCalls {
		added := "+" + strings.ReplaceAll(strings.TrimSuffix(jobGuard, "\n"), "\n", "\n+")
		patch := "*** Begin Patch\n*** Update File: " + jobSource + "\n@@\n " + jobFunc + added + "\n*** End Patch"
		return jobCalls{
			search: codexCommand("grep -rn " + jobSymbol + " --include=*.go ."),
			read:   codexCommand("cat " + jobSource + " " + jobTests),
			edit:   scripted.Call("exec", fmt.Sprintf("text(await tools.apply_patch(%q))", patch)),
			test:   codexCommand(jobCheck),
		}
	}
	run := func(ctx context.Context, repository string, model *scripted.Server) error {
		return b.runStock(ctx, repository, stockCodex(model))
	}
	return codingAgent{name: "stock Codex", conversations: 1, calls: calls, run: run}
}

func codexCommand(text string) scripted.Reply {
	return scripted.Call("exec", fmt.Sprintf("text((await tools.exec_command({cmd: %q, login: false, yield_time_ms: 30000})).output)", text))
}

func stockCodex(model *scripted.Server) stockProgram {
	return stockProgram{
		command: []string{".tools/agents/bin/codex", "exec"},
		env:     []string{"SCRIPTED_KEY=none"},
		files:   map[string]string{".codex/config.toml": fmt.Sprintf(codexSettings, model.BaseURL(scripted.Responses))},
	}
}

// A stockProgram is another maker's agent.
type stockProgram struct {
	// command starts with the program's path in this project. The goal is added to it.
	command, env []string
	// files are all that its home folder holds.
	files map[string]string
}

func (b *bench) runStock(ctx context.Context, repository string, program stockProgram) error {
	_, err := b.timeStock(ctx, repository, program)
	return err
}

func (b *bench) timeStock(ctx context.Context, repository string, program stockProgram) (time.Duration, error) {
	root, err := fleet.Root()
	if err != nil {
		return 0, err
	}
	home, err := b.NewDir("agent-home")
	if err != nil {
		return 0, err
	}
	for name, text := range program.files {
		if err := writeFile(filepath.Join(home, name), text); err != nil {
			return 0, err
		}
	}
	// With a build cache of its own, an agent would have to wait for `go test` over several requests.
	goCache, err := exec.CommandContext(ctx, "go", "env", "GOCACHE").Output()
	if err != nil {
		return 0, err
	}
	env := append(program.env, "HOME="+home, "GOCACHE="+strings.TrimSpace(string(goCache)), "PATH="+filepath.Join(root, ".tools/node22/bin")+":"+os.Getenv("PATH"))
	if _, err := shell(ctx, repository, env, "go test -run '^$' ./list"); err != nil {
		return 0, err
	}
	agent := exec.CommandContext(ctx, filepath.Join(root, program.command[0]), append(program.command[1:], jobGoal)...)
	agent.Dir, agent.Env = repository, env
	began := time.Now()
	if output, err := agent.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, output)
	}
	return time.Since(began), nil
}
