package install

import (
	_ "embed"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/pelletier/go-toml/v2"

	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// pythonFunctions defines the shell functions that the scripts below call.
//
//go:embed python.sh
var pythonFunctions string

func pythonForStart(files fs.FS, p ecosystem.Project, install string) string {
	script := pythonFunctions + "use_virtualenv .venv || exit\n"
	if p.Name != "pip" {
		script += "get_tool " + p.Name + " || exit\n"
	}
	script += "{ " + install + "; } || exit\n"
	if wanted := testRequirements(Read(files, path.Join(p.Dir, "pyproject.toml"))); len(wanted) > 0 {
		script += "pip install " + shellescape.QuoteCommand(wanted) + " || exit\n"
	}
	return script + "python -c 'import pytest' 2>/dev/null || pip install pytest"
}

// testRequirements returns those of the extras and dependency groups for tests, or failing those for development.
func testRequirements(pyproject []byte) (wanted []string) {
	var document struct {
		Project struct {
			Extras map[string][]any `toml:"optional-dependencies"`
		}
		Groups map[string][]any `toml:"dependency-groups"`
	}
	_ = toml.Unmarshal(manifest.PlainText(pyproject), &document)
	for _, names := range [][]string{{"test", "tests", "testing"}, {"dev"}} {
		for _, name := range names {
			for _, item := range slices.Concat(document.Project.Extras[name], document.Groups[name]) {
				if text, ok := item.(string); ok && !strings.HasPrefix(text, "-") {
					wanted = append(wanted, text)
				}
			}
		}
		if len(wanted) > 0 {
			break
		}
	}
	return wanted
}

// pythonForChange brings a copy of the starting tree's environment up to date. An empty one would lack the test tools
// that people install without declaring them, and the checks could then not be compared with the starting tree's.
func pythonForChange(files fs.FS, p ecosystem.Project, c change, virtualenvs []string) string {
	folder := ".venv"
	if i := slices.IndexFunc(virtualenvs, func(name string) bool { return path.Dir(name) == p.Dir }); i >= 0 {
		folder = path.Base(virtualenvs[i])
	}
	steps := []string{"use_virtualenv " + shellescape.Quote(folder)}
	if p.Name != "pip" {
		steps = append(steps, "if command -v "+p.Name+" >/dev/null; then "+p.InstallCommand()+"; fi")
	}
	var wanted, dropped []string
	for _, name := range c.files {
		if _, err := fs.Stat(files, name); err == nil && path.Ext(name) == ".txt" {
			option := map[bool]string{true: "-c", false: "-r"}[strings.Contains(path.Base(name), "constraints")]
			wanted = append(wanted, option+"./"+strings.TrimPrefix(name, p.Dir+"/"))
		}
	}
	for _, need := range c.added {
		if !need.Locked {
			wanted = append(wanted, requirement(need))
		}
	}
	if len(wanted) > 0 {
		slices.Sort(wanted)
		steps = append(steps, "pip install "+shellescape.QuoteCommand(wanted))
	}
	needed := Needs(files)
	for _, need := range c.removed {
		if !slices.ContainsFunc(needed, func(other manifest.Need) bool { return other.Package == need.Package }) {
			dropped = append(dropped, need.Name)
		}
	}
	if len(dropped) > 0 {
		slices.Sort(dropped)
		steps = append(steps, "drop "+shellescape.QuoteCommand(dropped))
	}
	return pythonFunctions + strings.Join(steps, " &&\n")
}

// standardRange tells PEP 440 from Poetry's own notation, whose versions its lock file has settled.
var standardRange = regexp.MustCompile(`^([<>@]|[=!~]=)`)

func requirement(need manifest.Need) string {
	text := need.Name
	if extras := strings.Trim(need.Extras, ","); extras != "" {
		text += "[" + extras + "]"
	}
	if standardRange.MatchString(need.Range) {
		text += need.Range
	}
	if need.Marker != "" {
		text += " ; " + need.Marker
	}
	return text
}
