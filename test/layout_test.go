// Package test holds the rules about the repository as a whole.
package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/piharness/pi-harness"

func TestPackagesKeepToTheirOwnConcerns(t *testing.T) {
	const sql, keys, files = "github.com/jackc/pgx", module + "/internal/model", module + "/internal/sandbox"
	service := func(name string) string { return module + "/services/" + name }
	for pattern, banned := range map[string][]string{
		service("gateway") + "/cmd/...":      {service("orchestrator"), service("executor"), service("checkpoint"), sql, files},
		service("orchestrator") + "/cmd/...": {service("gateway"), service("executor"), service("checkpoint"), sql, files},
		service("executor") + "/cmd/...":     {service("gateway"), service("orchestrator"), service("checkpoint"), sql, keys},
		service("checkpoint") + "/cmd/...":   {service("gateway"), service("orchestrator"), service("executor"), keys, files},
		module + "/clients/go":               {sql, "github.com/nats-io", module + "/services"},
	} {
		output, err := exec.Command("go", "list", "-deps", pattern).Output()
		require.NoError(t, err)
		require.Contains(t, string(output), "google.golang.org/grpc\n")
		for _, prefix := range banned {
			require.False(t, strings.Contains("\n"+string(output), "\n"+prefix), "%s depends on %s", pattern, prefix)
		}
	}
}

// `go install` refuses a module that has one.
func TestTheModuleHasNoReplaceDirective(t *testing.T) {
	text, err := os.ReadFile("../go.mod")
	require.NoError(t, err)
	require.NotContains(t, string(text), "\nreplace")
}
