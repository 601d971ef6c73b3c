package verify

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// unrunnable reports whether a command failed before it could test anything.
func (j *judge) unrunnable(run *testreport.Run) bool {
	return j.lacksProgram(run.ExitCode, run.Output) || run.ExitCode != 0 && unparsable().MatchString(run.Output)
}

var (
	notFound = lazyregexp.New(`(?m)(\S+): (?:command )?not found$|^(?:\S*/)?(?:env|make(?:\[\d+\])?): ['‘]?([^\s'’]+)['’]?: No such file or directory$`)
	notFile  = lazyregexp.New(`(?m)(\S*/\S+): (?:No such file or directory|Permission denied|cannot execute.*|bad interpreter.*)$`)
	// Any other module may be one that the task is to write.
	noTestTool = lazyregexp.New(`(?m)python[\d.]*: No module named (pytest|tox|nox|mypy|ruff|flake8|pylint|black|coverage|pyright)$`)
	// The shell's complaint is all the output, so it is about the check's own text.
	unparsable = lazyregexp.New(`\A\S*bash: -c: line \d+: (?:syntax error|unexpected EOF).*\n(?:\S*bash: -c: line .*\n)*\z`)
)

// lacksProgram reports whether a command failed for want of a program that no edit of the workspace can supply.
func (j *judge) lacksProgram(code int, output string) bool {
	const cannotExecute, notFoundCode = 126, 127
	switch {
	case code == 0:
		return false
	case code != notFoundCode && code != cannotExecute && !strings.Contains(output, "] Error 127"):
		return noTestTool().MatchString(output)
	}
	for _, pattern := range []*regexp.Regexp{notFound(), notFile()} {
		for _, match := range pattern.FindAllStringSubmatch(output, -1) {
			if !j.couldBeWritten(strings.Join(match[1:], "")) {
				return true
			}
		}
	}
	return false
}

func (j *judge) couldBeWritten(program string) bool {
	switch {
	case !strings.Contains(program, "/"), strings.Contains(program, "node_modules/"), strings.Contains(program, "venv/"):
		return false
	case path.IsAbs(program):
		root := j.req.GetEnvironment().GetLocal().GetPath()
		return root != "" && pathname.Within(program, root)
	}
	return true
}

var (
	noNetwork = lazyregexp.New(`(?i)could not resolve host|failure in name resolution|name or service not known|network is unreachable` +
		`|EAI_AGAIN|ENETUNREACH|getaddrinfo ENOTFOUND|UnknownHostException|dial tcp: lookup |failed to lookup address`)
	// noService matches a refused connection to the usual port of a database, a broker or Docker.
	noService = lazyregexp.New(`(?i)\b(5432|3306|6379|27017|5672|9092|9200|11211)\b[^\n]*refused|refused[^\n]*\b(5432|3306|6379|27017|5672|9092|9200|11211)\b` +
		`|\.s\.PGSQL\.\d+|mysqld?\.sock|docker\.sock|valid Docker environment`)
	missingFile = lazyregexp.New(`(?im)^.*(no such file|ENOENT|not found|does not exist|cannot open|can't open).*$`)
)

// obstacle returns what a failed command seems to need that the sandbox lacks, and how a user supplies it.
func (j *judge) obstacle(run *testreport.Run) string {
	switch {
	case run.ExitCode == 0:
		return ""
	case noService().MatchString(run.Output):
		return "it connects to a service on this machine, which the sandbox cannot reach. Start one in the sandbox with `services` in .pi-harness/harness.yaml"
	case noNetwork().MatchString(run.Output):
		return "it needs the network, which checks do not have. Leave those tests out with --accept or --suite, or start a stand-in with `services` in .pi-harness/harness.yaml"
	}
	complaints := strings.Join(missingFile().FindAllString(run.Output, -1), "\n")
	for _, name := range j.req.GetEnvironment().GetLocal().GetLeftOut() {
		if regexp.MustCompile(`(^|[\s'"/])` + regexp.QuoteMeta(tool.Clean(path.Clean(name))) + `($|[\s'":/])`).MatchString(complaints) {
			return fmt.Sprintf("it needs %s, which git ignores and the sandbox leaves out. Bring it in with --include", snapshot.QuotePath(name))
		}
	}
	return ""
}
