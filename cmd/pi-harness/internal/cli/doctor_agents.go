package cli

import (
	"errors"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
)

// agents says which ACP agents are installed. A missing one is a fault only if the configuration gives it a role.
func (e *examination) agents(harness *config.Config) {
	var installed, advice []string
	needed := false
	for _, name := range slices.Sorted(maps.Keys(harness.Runtimes)) {
		runtime := harness.Runtimes[name]
		if _, err := exec.LookPath(runtime.Command[0]); err == nil {
			installed = append(installed, name)
			continue
		}
		advice = append(advice, strings.TrimSuffix(name+" is not installed: "+runtime.Install, ": "))
		needed = needed || slices.ContainsFunc(slices.Collect(maps.Values(harness.Agents)), func(agent config.Agent) bool { return agent.Runtime == name })
	}
	detail := strings.Join(append([]string{"for --agent: " + strings.Join(append([]string{config.RuntimeBuiltin}, installed...), ", ")}, advice...), "\n")
	if needed {
		e.note("agents", "", errors.New("the configuration uses an agent that is missing\n"+strings.Join(advice, "\n")))
		return
	}
	e.note("agents", detail, nil)
}
