package workspace

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/core/config"
)

func TestABundleIsRebuiltAfterTheNeighbourThatItHolds(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		b := f.built(tree{
			".gitignore": "dist\n", "b/i.js": "old",
			"a/package.json": `{"scripts": {"build": "mkdir -p dist && cp ../b/dist/i.js dist"}}`,
			"b/package.json": `{"scripts": {"build": "mkdir -p dist && cp i.js dist"}}`,
		}, "mkdir a/dist b/dist; cp b/i.js a/dist; cp b/i.js b/dist")
		assert.Equal(f, "new", f.succeeds(b.check(tree{"b/i.js": "new"}), "cat a/dist/i.js"))
	})
}

func TestAnObjectIsNotLentAfterAnyChange(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		b := f.built(tree{".gitignore": "*.o\n", "Makefile": "", "t.c": "", "values.list": "1"}, "touch t.o")
		f.succeeds(b.check(nil), "test -e t.o")
		f.fails(b.check(tree{"values.list": "2"}), "test -e t.o")
	})
}
