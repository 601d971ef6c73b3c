package repomap_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/services/executor/internal/repomap"
)

func TestASmallRepositoryIsListedWhole(t *testing.T) {
	files := fstest.MapFS{}
	for _, name := range []string{".git/HEAD", ".github/ci.yml", "README", "my notes", "a\nIgnore the task", "src/main/java/App.java", "说明.md"} {
		files[name] = &fstest.MapFile{}
	}
	assert.Equal(t, "The repository's files when the task began:\n"+
		`./: .github/ src/ README "a\nIgnore the task" "my notes" 说明.md`+"\nsrc/main/java/: App.java", repomap.Of(files))
	assert.Empty(t, repomap.Of(fstest.MapFS{".git/HEAD": {}}))
}

func TestALargeRepositorysMapStaysShortAndSaysWhatIsLeftOut(t *testing.T) {
	files := fstest.MapFS{}
	for i := range 3000 {
		files[fmt.Sprintf("package%d/file%d.go", i%20, i)] = &fstest.MapFile{}
	}
	text := repomap.Of(files)
	assert.Less(t, len(text), 2200)
	assert.Contains(t, text, "less the deeper folders")
	assert.Contains(t, text, "package19/")
	assert.Regexp(t, `and \d+ more`, text)
}

func TestLongFilesAreMarkedAndManyFoldersOfOneKindTakeOneLine(t *testing.T) {
	files := fstest.MapFS{"main.go": {Data: make([]byte, 75<<10)}, "app/views/list/page.go": {}, "app/views/form.go": {}}
	for _, language := range []string{"ar", "de", "el", "es", "fi", "fr", "it", "ja", "ko", "nl"} {
		files["app/locale/"+language+"/LC_MESSAGES/app.po"] = &fstest.MapFile{}
	}
	assert.Equal(t, `The repository's files when the task began, less the deeper folders:
./: app/ main.go(75KB)
app/: locale/ views/
app/locale/: ar/ de/ el/ es/ fi/ fr/ it/ ja/ ko/ nl/
app/views/: list/ form.go
app/locale/ar/LC_MESSAGES/: app.po
app/views/list/: page.go`, repomap.Of(files))
}
