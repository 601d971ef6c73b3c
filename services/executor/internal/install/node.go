package install

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"path"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// nodeTools gives each package manager's program, its package, and the version for a project that names none.
var nodeTools = map[string]struct{ program, name, version string }{
	"pnpm":         {"pnpm", "pnpm", "10"},
	"yarn":         {"yarn", "@yarnpkg/cli-dist", "4"},
	"yarn-classic": {"yarn", "yarn", "1"},
	"bun":          {"bun", "bun", "1"},
}

// nodeTool returns a line that installs the project's package manager if the host lacks it.
func nodeTool(files fs.FS, p ecosystem.Project) string {
	tool, ok := nodeTools[p.Name]
	if !ok {
		return ""
	}
	var project struct{ PackageManager string }
	_ = json.Unmarshal(manifest.PlainText(Read(files, path.Join(p.Dir, "package.json"))), &project)
	name, version, _ := strings.Cut(project.PackageManager, "@")
	version, _, _ = strings.Cut(version, "+")
	if name != tool.program {
		version = ""
	}
	return "command -v " + tool.program + ` >/dev/null || npm install --global --prefix "$` + ToolsVariable + `" ` +
		shellescape.Quote(tool.name+"@"+cmp.Or(version, tool.version)) + " || exit\n"
}
