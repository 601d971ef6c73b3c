package workspace

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/core/config"
)

func TestCredentialsInsideLentFoldersStayOut(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		b := f.built(tree{".gitignore": "dist\n.bundle\n/config.json\n/local.json\n", "package.json": "{}", "Gemfile": ""}, `mkdir dist .bundle
			printf -- '---\nBUNDLE_PATH: "vendor/bundle"\nBUNDLE_GEMS__EXAMPLE__COM: "me:hidden"\n' >.bundle/config
			echo '{"auths": {"a": {"auth": "bWU6aGlkZGVu"}}}' >dist/login.json
			echo '{"mine": 1}' | tee config.json local.json >dist/local.json; echo '{"built": 1}' >dist/config.json`)
		w := b.check(nil)
		assert.Equal(f, "config.json", f.succeeds(w, "ls dist"))
		assert.Equal(f, "---\nBUNDLE_PATH: \"vendor/bundle\"", f.succeeds(w, "cat .bundle/config"))
	})
}
