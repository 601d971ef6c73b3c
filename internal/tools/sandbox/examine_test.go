package sandbox

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testsTier can be narrowed for a host that is meant to lack a tier.
func testsTier(tier Tier) bool {
	only := os.Getenv("PI_HARNESS_TEST_TIER")
	return only == "" || only == string(tier)
}

func TestExamineRunsEachTrialAndNamesWhatFails(t *testing.T) {
	t.Parallel()
	for _, support := range Probe() {
		if !testsTier(support.Tier) {
			continue
		}
		failures := func(path string) map[string]string {
			trials, err := Examine(t.Context(), support.Tier, &Toolchain{View: SystemView(), Env: map[string]string{"PATH": path}}, nil)
			require.NoError(t, err)
			require.Len(t, trials, 4)
			failed := map[string]string{}
			for _, trial := range trials {
				if trial.Err != nil {
					failed[trial.Name] = trial.Err.Error()
				}
			}
			return failed
		}
		assert.Empty(t, failures("/usr/bin:/bin"))
		assert.Regexp(t, `(?s)git: (command )?not found.*sandbox\.read`, failures("/nowhere")["git"])
	}
}

func TestRemediesFollowTheHostsSettings(t *testing.T) {
	with := func(name, value string) host {
		return host{"linux", func(asked string) string { return map[string]string{name: value}[asked] }}
	}
	assert.Regexp(t, `(?s)apparmor_parser.*profile pi-harness "/.*userns,`, with("kernel/apparmor_restrict_unprivileged_userns", "1").tierRemedy(Namespaces))
	assert.NotContains(t, with("kernel/apparmor_restrict_unprivileged_userns", "0").tierRemedy(Namespaces), "AppArmor")
	assert.Contains(t, with("kernel/yama/ptrace_scope", "2").trialRemedy("listener", Landlock), "ptrace_scope")
}
