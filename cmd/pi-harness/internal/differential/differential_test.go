package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func indexGo(_ *testing.T, files map[string]string) (symbols []symbol) {
	for path, source := range files {
		symbols = append(symbols, goSymbols(path, []byte(source), true)...)
	}
	return symbols
}

func indexPython(t *testing.T, files map[string]string) (symbols []symbol) {
	command := exec.Command("python3", "-I", "-c", pythonIndex, "true")
	command.Stdin = strings.NewReader(strings.Join(slices.Collect(maps.Keys(files)), "\x00"))
	command.Dir = t.TempDir()
	for path, source := range files {
		path = filepath.Join(command.Dir, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(source), 0o644))
	}
	listing, err := command.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(listing, &symbols))
	return symbols
}

type edit struct{ from, to, want string }

// requireTargets makes each edit to the files, and compares the targets as NAME@DISTANCE.
func requireTargets(t *testing.T, index func(*testing.T, map[string]string) []symbol, files map[string]string, edits ...edit) {
	before := index(t, files)
	for _, edit := range edits {
		after := map[string]string{}
		for path, source := range files {
			after[path] = strings.ReplaceAll(source, edit.from, edit.to)
		}
		require.NotEqual(t, files, after)
		var names []string
		for _, target := range onChangedPaths(nil, [2][]symbol{before, index(t, after)}, allAtOnce(nil)) {
			names = append(names, fmt.Sprintf("%s@%d", target.name, target.distance))
		}
		require.Equal(t, edit.want, strings.Join(names, " "), "%q to %q", edit.from, edit.to)
	}
}

func TestGoTargetsAreTheChangedFunctionsAndThoseThatLeadToThem(t *testing.T) {
	requireTargets(t, indexGo, map[string]string{
		"tax/tax.go": `package tax
const rate = 20
const (
	low = iota
	high
)
type Cart[T any] struct{}
// Of is the tax.
func Of(n int) int { return share(n) }
func share(n int) int { return n * rate / 100 }
func (c *Cart[T]) Total() int { return Of(1) }
func Band() int { return high }`,
		"shop/shop.go": "package shop\nfunc Price() int { return tax.Of(2) }\nfunc share() {}\nfunc Other() { share() }\nfunc main() { Price() }",
	},
		edit{"/ 100", "/ 10", "share@0 Of@1 Cart.Total@2 Price@2"},
		edit{"rate = 20", "rate = 21", "share@1 Of@2 Cart.Total@3 Price@3"},
		edit{"low = iota", "low = iota\n\tmiddle", "Band@1"},
		edit{"Band", "Tier", ""},
		edit{"{ return share(n) }", "{\n\t// A comment.\n\treturn share(n)\n}", ""},
	)
}

func TestPythonTargetsAreTheChangedFunctionsAndThoseThatLeadToThem(t *testing.T) {
	requireTargets(t, indexPython, map[string]string{
		"tax.py": "\ufefffrom math import floor as cut\r\nRATE = 20\r\ndef share(n):\r\n    'Doc.'\r\n    return cut(n * RATE)\r\n",
		"shop/cart.py": `import tax
class Cart:
    def __init__(self): self.items = []
    @property
    def total(self): return tax.share(1)
def fresh(): return Cart()
def other(): pass
if __name__ == "__main__": fresh()`,
		"test_tax.py": "def test_share(): share(1)",
		"old.py":      "print 'not Python 3'",
	},
		edit{"n * RATE", "n + RATE", "share@0 Cart.total@1"},
		edit{"RATE = 20", "RATE = 21", "share@1 Cart.total@2"},
		edit{"floor as", "ceil as", "share@1 Cart.total@2"},
		edit{"items = []", "items = ()", "Cart.__init__@0 Cart.total@1 fresh@1"},
		edit{"'Doc.'", "'Other words.' # And a comment.", ""},
	)
}

func TestOnlyClosedBlocksOfAReplyAreTests(t *testing.T) {
	reply := "One:\r\n```go\r\na\r\n```\r\n1. Two:\n   ````\n   b\n     ```\n   ````\n```python\ncut off"
	require.Equal(t, []string{"a\n", "b\n  ```\n"}, codeBlocks(reply))
}

func FuzzCodeBlocks(f *testing.F) {
	f.Add("```go\na\n```\n  ````\n")
	f.Fuzz(func(t *testing.T, reply string) {
		require.LessOrEqual(t, len(strings.Join(codeBlocks(reply), "")), len(reply))
	})
}

func TestOnlyTheGoFoldersThatMayLeadToAChangeAreParsed(t *testing.T) {
	var files []goFile
	for path, source := range map[string]string{
		"a/beside.go": "func Ünit() { rate() }",
		"b/b.go":      "func B() { a. // a comment\n /* and another */ Ünit() }",
		"b/other.go":  "func B() {}",
		"c/c.go":      "func C() { b.B() }",
		"d/d.go":      "func TooFar() { c.C() }",
		"e/e.go":      "func Unrelated() { b.Bee(); rate() }",
	} {
		files = append(files, goFile{path, []byte("package p\n" + source)})
	}
	version := func(body string) []symbol {
		return indexGo(t, map[string]string{"a/a.go": "package p\nfunc rate() {" + body + "}"})
	}
	versions := [2][]symbol{version(""), version("return")}
	lazy, parsed := lazyGoSymbols(files, []string{"a/a.go"}), []string(nil)
	targets := onChangedPaths(nil, versions, func(keys map[string]bool) []symbol {
		symbols := lazy(keys)
		for _, s := range symbols {
			parsed = append(parsed, s.Name)
		}
		return symbols
	})
	require.Len(t, targets, 4)
	require.Equal(t, onChangedPaths(nil, versions, allAtOnce(parseGo(files, false))), targets)
	require.Equal(t, []string{"Ünit", "B", "B", "C"}, parsed)
}
