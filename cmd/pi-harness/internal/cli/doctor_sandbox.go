package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
)

// sandbox says which tier this machine gets and how to get a better one, and then tries ordinary commands in it.
func (e *examination) sandbox(ctx context.Context, settings config.Sandbox) {
	tier, err := sandbox.Choose(settings.Tier)
	var details string
	for _, support := range sandbox.Probe() {
		switch {
		case support.Tier == tier && len(support.Enforces) > 0:
			details += "\nenforces: " + strings.Join(support.Enforces, "\n          ")
		case support.Err != nil:
			details += fmt.Sprintf("\n%s is not available: %v\n%s", support.Tier, support.Err, support.Remedy)
		}
	}
	if tier == sandbox.None {
		details += "\ncommands run unconfined, with all the rights of the server's user"
	}
	if err != nil {
		e.note("sandbox", "", errors.New("no tier that sandbox.tier allows works here, so commands are refused"+details))
		return
	}
	e.note("sandbox", string(tier)+details, nil)

	toolchain := sandbox.FindToolchain(sandbox.ToolchainEnv(os.Environ()), "", nil)
	trials, err := sandbox.Examine(ctx, tier, toolchain, settings.Read)
	if err != nil {
		e.note("commands", "", err)
		return
	}
	var worked []string
	for _, trial := range trials {
		if trial.Err == nil {
			worked = append(worked, trial.Name)
		} else {
			e.note("commands", "", fmt.Errorf("in the sandbox, the %s trial %w", trial.Name, trial.Err))
		}
	}
	if len(worked) > 0 {
		e.note("commands", "these work in the sandbox: "+strings.Join(worked, ", "), nil)
	}
}
