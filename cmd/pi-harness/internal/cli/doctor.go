package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/platform/postgres"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// probeLimit bounds a check of the sandbox or the server.
const probeLimit = time.Minute

// finding is the result of one of doctor's checks.
type finding struct {
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// examination prints findings as they come.
type examination struct {
	*app
	findings []finding
}

func doctorCommand(a *app) *cobra.Command {
	var (
		configFlag string
		offline    bool
		compare    compareFlags
	)
	command := onHome(&cobra.Command{
		Use:   "doctor",
		Short: "Check this machine, the sandbox, the configuration and the models",
		Long:  "Check this machine, the sandbox, the configuration and the models. Each model is asked to make one tool call, which costs a few tokens.",
	}, func(ctx context.Context, home local.Home) error {
		if compare.enabled {
			return a.compare(ctx, home, configFlag, compare)
		} else if compare.repo != "" || compare.suite != "" || len(compare.include) > 0 {
			return usagef("--repo, --suite and --include go with --compare")
		}
		e := &examination{app: a}
		version, err := git.User("").Run(ctx, "--version")
		e.note("git", version, err)
		if remoteAddress() != "" {
			e.runningServer(ctx)
		} else {
			e.localServer(ctx, home, configFlag, offline)
		}
		healthy := !slices.ContainsFunc(e.findings, func(f finding) bool { return !f.OK })
		if err := a.answer(map[string]any{"ok": healthy, "checks": e.findings}, func() {}); err != nil || healthy {
			return err
		}
		return exitWith(exitFailed, nil)
	})
	addConfigFlag(command.Flags(), &configFlag)
	command.Flags().BoolVar(&offline, "offline", false, "ask no model")
	compare.add(command.Flags())
	return command
}

func (e *examination) note(check, detail string, err error) {
	if err != nil {
		detail = plainMessage(err)
	}
	e.findings = append(e.findings, finding{check, err == nil, detail})
	if !e.json {
		first, rest, _ := strings.Cut(detail, "\n")
		e.out.Printf("%s %s %s\n", render.Mark(err == nil), terminal.Bold.Of(terminal.Pad(check, 14)), first)
		e.out.Block(terminal.Pad("", 17), terminal.Plain.Of(rest))
	}
}

func (e *examination) localServer(ctx context.Context, home local.Home, configFlag string, offline bool) {
	e.note("data folder", string(home), checkDataFolder(home))
	if local.OwnDatabase() != "" {
		e.note("postgres", "your own, at "+local.DatabaseVariable, nil)
	} else if dir, version := postgres.Installed(ctx); dir != "" {
		e.note("postgres", fmt.Sprintf("version %d in %s", version, dir), nil)
	} else {
		e.note("postgres", "not installed; the first start fetches a build, which needs the network", nil)
	}
	harness, files, err := validate(ctx, configFlag, "")
	if len(files) == 0 {
		files = []string{"no file, so the defaults apply"}
	}
	if e.note("configuration", render.Some(files), err); err != nil {
		return
	}
	e.sandbox(ctx, harness.Sandbox)
	e.agents(harness)
	if _, err := home.Running(); errors.Is(err, local.ErrNotRunning) {
		e.note("server", "stopped; any command that needs it starts it", nil)
	} else {
		e.runningServer(ctx)
	}
	e.forges(ctx, harness.Forges)
	e.models(ctx, harness, offline)
}

func (e *examination) runningServer(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	server, err := e.dial(false)
	var about *harnessv1.GetServerResponse
	if err == nil {
		about, err = server.Access.GetServer(ctx, &harnessv1.GetServerRequest{})
	}
	if err == nil && len(about.GetExecutors()) == 0 && len(about.GetStalls()) == 0 {
		err = errors.New("it has no executor, so tasks will wait: start one")
	}
	detail := fmt.Sprintf("version %s; your role is %s; models: %s", about.GetVersion(), about.GetToken().GetRole(), render.Some(about.GetModels()))
	for _, executor := range about.GetExecutors() {
		detail += fmt.Sprintf("\nexecutor %s, pool %q, sandbox %s", executor.GetName(), executor.GetPool(), executor.GetSandbox())
	}
	e.note("server", detail, err)
	e.stalls(about)
	if err == nil && remoteAddress() != "" {
		e.serversForges(ctx, server, about)
	}
}
