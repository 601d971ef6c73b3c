package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Both installs point back into the user's checkout, which is exactly what must not be tested.
func TestTheCopyIsWhatGetsTested(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		files          map[string]string
		install, check string
		sibling        string
	}{
		"an editable install": {
			files:   map[string]string{".gitignore": ".venv\n", "lib/src/sibling.py": "VALUE = 1\n", "app/check.py": "import sibling\nassert sibling.VALUE == 1\n"},
			install: `python3 -m venv --without-pip .venv; echo "$PWD/lib/src" > "$(echo .venv/lib/python*/site-packages)/__editable__.sibling.pth"`,
			check:   ".venv/bin/python app/check.py", sibling: "lib/src/sibling.py",
		},
		"a workspace monorepo": {
			files: map[string]string{
				".gitignore": "node_modules\npackage-lock.json\n", "package.json": `{"workspaces": ["packages/*"]}`,
				"packages/lib/package.json": `{"name": "sibling", "version": "1.0.0"}`, "packages/lib/index.js": "exports.VALUE = 1\n",
				"packages/app/package.json": `{"name": "app", "version": "1.0.0", "dependencies": {"sibling": "*"}}`,
				"packages/app/check.js":     "require('assert').equal(require('sibling').VALUE, 1)\n",
			},
			install: "npm install --offline --no-audit --no-fund", check: "node packages/app/check.js", sibling: "packages/lib/index.js",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, dir := use(t, shared[modes[0]]), repository(t, c.files)
			sh(t, dir, c.install)
			report := s.cli(dir, 1, "run", "--pipeline", "solo", "--accept", c.check, s.coding("sed -i 's/= 1/= 2/' "+c.sibling)).all
			require.Regexp(t, "(?i)assertion", report)
			s.cli(dir, 0, "run", "--pipeline", "solo", "--accept", c.check, s.coding("sed -i 's/= 1/= 2 - 1/' "+c.sibling))
		})
	}
}
