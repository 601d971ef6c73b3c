package registry

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// story is how one real client adds newroot to a project that needs oldroot. Each has two levels of dependencies.
type story struct {
	project  files
	add      string
	asksFor  string
	install  string
	lockFile string
	// locked is an address that the lock file has to hold. Without one it is the mock's.
	locked string
}

func (s story) play(t *testing.T) {
	r := newRig(t, s.project)
	output, refused, err := r.run(s.add)
	require.Error(t, err, output)
	require.Equal(t, []string{s.asksFor}, refused, output)
	assert.NotContains(t, r.registry.Heard(), "newroot", "a name left before it was approved")

	r.approved = refused
	r.succeeds(s.add)
	if s.lockFile != "" {
		lock, err := os.ReadFile(filepath.Join(r.dir, s.lockFile))
		require.NoError(t, err)
		assert.Contains(t, string(lock), cmp.Or(s.locked, r.registry.URL))
	}
	r.restart()
	r.succeeds(s.install)
	assert.Contains(t, r.registry.Heard(), "newleaf")
	assert.Contains(t, r.registry.Heard(), "oldleaf")
}

func TestNPM(t *testing.T) {
	story{
		project: files{"package.json": `{"dependencies": {"oldroot": "^1.0.0"}}`},
		add:     "npm install newroot", asksFor: "npm:newroot",
		install: `npm ci && node -e 'require("oldroot"); require("newroot")'`, lockFile: "package-lock.json",
	}.play(t)
}

func TestGo(t *testing.T) {
	story{
		project: files{
			"go.mod": "module app\ngo 1.21\nrequire example.com/oldroot v1.0.0\n",
			"app.go": "package app\nimport _ \"example.com/oldroot\"\nimport _ \"example.com/newroot\"\n",
		},
		add: "go get example.com/newroot && go mod tidy", asksFor: "go:example.com/newroot", install: "go list -deps . && go mod verify",
	}.play(t)
}

func TestPip(t *testing.T) {
	story{
		project: files{"requirements.txt": "oldroot>=1\n"},
		add:     "python3 -m pip download -d $HOME/wheels -r requirements.txt newroot", asksFor: "pypi:newroot",
		install: "python3 -m pip install --target $HOME/lib --no-deps newleaf oldleaf",
	}.play(t)
}
