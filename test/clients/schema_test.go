//go:build long

package clients

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var examples = flag.String("examples", "50", "how many inputs to fuzz each operation with")

func TestSchemathesisFindsNoServerErrorAndNoReplyOutsideTheSchema(t *testing.T) {
	dir, document := t.TempDir(), filepath.Join(root, "services/gateway/internal/openapi/openapi.swagger.json")
	// As another tenant's admin it can do everything but lend this machine's files, and the server allows no git source.
	env := append(tenantEnv(t), "SCHEMATHESIS_HOOKS="+program("schemathesis_hooks.py"), "PYTHONPATH="+filepath.Join(root, "clients/python"))
	cmd := command(t, dir, env, filepath.Join(need(t, "schemathesis"), "schemathesis"), "run", document, "--url", "http://"+shared.Address(),
		"--checks", "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
		"--phases", "coverage,fuzzing", "--mode", "all", "--max-examples", *examples, "--seed", "1", "--request-timeout", "60",
		"--suppress-health-check", "all", "--continue-on-failure", "--no-color")
	cmd.Stdout = t.Output()
	assert.NoError(t, cmd.Run())

	// A run in which validation refused everything would prove little.
	statuses, err := os.ReadFile(filepath.Join(dir, "statuses"))
	require.NoError(t, err)
	text, err := os.ReadFile(document)
	require.NoError(t, err)
	var api struct{ Paths map[string]map[string]any }
	require.NoError(t, json.Unmarshal(text, &api))
	for path, methods := range api.Paths {
		for method := range methods {
			operation := strings.ToUpper(method) + " " + path
			accepted := strings.Count(string(statuses), operation+" 200\n")
			t.Logf("%4d of %4d accepted: %s", accepted, strings.Count(string(statuses), operation+" "), operation)
			assert.Positive(t, accepted, operation)
		}
	}
}
