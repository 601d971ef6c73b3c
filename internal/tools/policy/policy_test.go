package policy

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func compile(t testing.TB, agent *harnessv1.Policy, protect ...string) *Policy {
	p, err := New(agent, nil, protect)
	require.NoError(t, err)
	return p
}

func TestToolsAreDeniedUnlessListed(t *testing.T) {
	p := compile(t, &harnessv1.Policy{Tools: []string{"read", "mcp__docs__*"}})
	require.Zero(t, p.Check(&Call{Tool: "read"}))
	require.Zero(t, p.Check(&Call{Tool: "mcp__docs__search"}))
	require.Contains(t, p.Check(&Call{Tool: "mcp__mail__send"}).Deny, "may not use")
	require.NotEmpty(t, compile(t, nil).Check(&Call{Tool: "read"}).Deny)
}

func TestEveryCommandInAScriptMustBeAllowed(t *testing.T) {
	p := compile(t, &harnessv1.Policy{Tools: []string{"bash"}, Commands: []string{"go test *", "git status", "echo *", "CI=1 make test-*"}})
	for _, script := range []string{
		"go test", "go test ./... -run 'A|B' 2>&1", `"go" te\st $PKG ${X} *.go`, "git status && echo ok || echo $?",
		"echo $(git status)", "CI=1 make test-unit", "if git status; then echo; fi # rm", "echo 'a && rm b'",
	} {
		require.Zero(t, p.Check(&Call{Tool: "bash", Command: script}), script)
	}
	for _, script := range []string{
		"rm x", "go test && rm x", "go test; rm x", "go test | rm x", "go test\nrm x", "go test & rm x", "(rm x)",
		"echo $(rm x)", "echo `rm x`", `echo "$(rm x)"`, "echo <(rm x)", "echo > $(rm x)", "echo <<E\n$(rm x)\nE",
		"go testx", "git status -s", "git $X", "$X test", "g? test", "go {test,run}", "PATH=. go test", "PATH=.; go test",
		"export PATH=.; go test", "echo() { rm x; }", "for PATH in .; do go test; done", "echo ${X:=y}", "echo ${X@P}",
		"echo $((X))", "[[ X -eq 0 ]]", "echo 'unclosed", "CI=2 make test-unit", "echo \r#; rm x", "echo {PATH}>x",
	} {
		require.NotEmpty(t, p.Check(&Call{Tool: "bash", Command: script}).Deny, script)
	}
}

func TestRulesDenyAskAndFailClosed(t *testing.T) {
	operator, err := CompileRule(`commands.exists(c, c.startsWith("rm "))`, "deny", "no removing")
	require.NoError(t, err)
	p, err := New(&harnessv1.Policy{Tools: []string{"*"}, Rules: []*harnessv1.Rule{
		{When: `tool == "bash"`, Action: "ask", Reason: "shell"},
		{When: `tool == "scale" && args.replicas > 3`, Action: "deny", Reason: "too many"},
	}}, []Rule{operator}, nil)
	require.NoError(t, err)

	require.Zero(t, p.Check(&Call{Tool: "read"}))
	require.Equal(t, Decision{Ask: "shell"}, p.Check(&Call{Tool: "bash", Command: "ls"}))
	require.Equal(t, Decision{Deny: "no removing"}, p.Check(&Call{Tool: "bash", Command: "ls && 'rm' x"}))
	require.Contains(t, p.Check(&Call{Tool: "bash", Command: "rm 'x"}).Deny, "could not be evaluated")
	require.Zero(t, p.Check(&Call{Tool: "scale", Args: map[string]any{"replicas": json.Number("2.5")}}))
	require.Equal(t, "too many", p.Check(&Call{Tool: "scale", Args: map[string]any{"replicas": json.Number("4")}}).Deny)
	require.Contains(t, p.Check(&Call{Tool: "scale"}).Deny, "could not be evaluated")
}

func TestBadRulesAreRefused(t *testing.T) {
	for _, rule := range [][2]string{{"tool ==", "deny"}, {"toool == 'a'", "deny"}, {"tool", "deny"}, {"true", "allow"}} {
		_, err := CompileRule(rule[0], rule[1], "")
		require.Error(t, err, rule)
	}
}

func TestChangesMustBeWritableAndNotProtected(t *testing.T) {
	p := compile(t, &harnessv1.Policy{WritePaths: []string{"src/", "./README.md"}}, "*_test.go", "src/golden/**")
	require.Empty(t, p.CheckChanges([]string{"src/a/b.go", "README.md"}))
	require.Contains(t, p.CheckChanges([]string{"src/a/b_test.go"}), "protected")
	require.Contains(t, p.CheckChanges([]string{"src/golden/x/y"}), "protected")
	require.Contains(t, p.CheckChanges([]string{"docs/README.md"}), "outside")
	require.Contains(t, p.CheckChanges([]string{"srcs/a"}), "outside")
	require.Contains(t, p.CheckChanges([]string{"vendor/src/a"}), "outside")
}

func TestDeepNestingIsRefusedWithoutCrashing(t *testing.T) {
	_, err := ParseScript(strings.Repeat("$(", MaxScript/2))
	require.Error(t, err)
}

func FuzzAnAllowedScriptHasOnlyAllowedCommands(f *testing.F) {
	p := compile(f, &harnessv1.Policy{Tools: []string{"bash"}, Commands: []string{"echo *"}})
	f.Add("echo a && X=1 echo \"$(echo `echo ${b}`)\" <<E\n$c\nE")
	f.Fuzz(func(t *testing.T, source string) {
		if p.Check(&Call{Tool: "bash", Command: source}).Deny != "" {
			return
		}
		script, err := ParseScript(source)
		require.NoError(t, err)
		for _, command := range script.Commands {
			require.Equal(t, Word{Text: "echo"}, command[0])
		}
	})
}
