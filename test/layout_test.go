// Package test holds the rules about the repository as a whole.
package test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/piharness/pi-harness"

// list returns what `go list` prints for a pattern, one word at a time.
func list(t *testing.T, args ...string) []string {
	output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	words := strings.Fields(string(output))
	require.NotEmpty(t, words)
	return words
}

func requireNone(t *testing.T, subject string, packages, banned []string) {
	t.Helper()
	// A ban on a folder that has moved would never fail.
	for _, prefix := range banned {
		if folder, ours := strings.CutPrefix(prefix, module); ours {
			require.DirExists(t, ".."+folder)
		}
		for _, name := range packages {
			require.False(t, name == prefix || strings.HasPrefix(name, prefix+"/"), "%s depends on %s", subject, name)
		}
	}
}

func TestPackagesKeepToTheirOwnConcerns(t *testing.T) {
	const sql, keys, files = "github.com/jackc/pgx", module + "/internal/model", module + "/internal/tools/sandbox"
	const cel, git = "cel.dev/cel-go", module + "/internal/files/git"
	service := func(name string) string { return module + "/services/" + name }
	for pattern, banned := range map[string][]string{
		service("gateway") + "/cmd/...":      {service("orchestrator"), service("executor"), service("checkpoint"), sql, files},
		service("orchestrator") + "/cmd/...": {service("gateway"), service("executor"), service("checkpoint"), sql, files},
		service("executor") + "/cmd/...":     {service("gateway"), service("orchestrator"), service("checkpoint"), sql, keys},
		service("checkpoint") + "/cmd/...":   {service("gateway"), service("orchestrator"), service("executor"), keys, files, cel, git},
		module + "/clients/go":               {sql, "github.com/nats-io", module + "/services"},
		module + "/internal/...":             {module + "/services", module + "/cmd"},
	} {
		requireNone(t, pattern, list(t, "-deps", pattern), banned)
	}
}

func TestTheStateMachinesDoNoIO(t *testing.T) {
	banned := []string{"os", "net", "syscall", "math/rand", "google.golang.org/grpc", "go.opentelemetry.io", module + "/internal/platform"}
	for _, name := range []string{"pipeline", "session", "machine", "meter"} {
		requireNone(t, name, list(t, "-f", `{{join .Imports " "}}`, module+"/services/orchestrator/internal/"+name), banned)
	}
}

func TestSharedPackagesStayGrouped(t *testing.T) {
	folders, err := os.ReadDir("../internal")
	require.NoError(t, err)
	require.LessOrEqual(t, len(folders), 10)
}

// `go install` refuses a module that has one.
func TestTheModuleHasNoReplaceDirective(t *testing.T) {
	text, err := os.ReadFile("../go.mod")
	require.NoError(t, err)
	require.NotContains(t, string(text), "\nreplace")
}

// Another module cannot name an internal type, so it could not use a declaration that has one.
func TestTheClientsSignaturesNameNoInternalType(t *testing.T) {
	for _, name := range list(t, "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}} {{end}}`, module+"/clients/...", module+"/proto/...") {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		internal := map[string]bool{}
		for _, imported := range file.Imports {
			folder := strings.Trim(imported.Path.Value, `"`)
			if imported.Name != nil {
				internal[imported.Name.Name] = strings.Contains(folder, "/internal/")
			} else {
				internal[path.Base(folder)] = strings.Contains(folder, "/internal/")
			}
		}
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				qualifier := types.ExprString(selector.X)
				require.False(t, internal[qualifier], "%s exposes %s.%s", name, qualifier, selector.Sel)
			}
			_, isBody := node.(*ast.BlockStmt)
			return !isBody
		})
	}
}

func TestPackagesThatStartAServiceCheckForLeakedGoroutines(t *testing.T) {
	const users = `{{range .TestImports}}{{if eq . "%[1]s"}}{{$.Dir}} {{end}}{{end}}{{range .XTestImports}}{{if eq . "%[1]s"}}{{$.Dir}} {{end}}{{end}}`
	for _, dir := range list(t, "-f", fmt.Sprintf(users, module+"/services/checkpoint/checkpointtest"), module+"/...") {
		names, err := filepath.Glob(dir + "/*_test.go")
		require.NoError(t, err)
		require.True(t, slices.ContainsFunc(names, func(name string) bool {
			text, _ := os.ReadFile(name)
			return strings.Contains(string(text), "checkpointtest.Main(m)")
		}), "%s needs a TestMain that calls checkpointtest.Main", dir)
	}
}
