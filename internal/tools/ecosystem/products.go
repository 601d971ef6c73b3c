package ecosystem

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// Product is a kind of build output.
type Product struct {
	// Names identify it in a project of its ecosystem: a folder beside the markers, or a file at any depth.
	Names  []string
	Folder bool
	// Signs are patterns for paths inside a folder. One that has any of them is this product, wherever it is.
	Signs []string
	// Large says that the folder may be too large to copy, and that builds do not remove the folder itself.
	Large bool
	// Unmovable names a subfolder that is of no use at another path, and harmful with files missing.
	Unmovable string

	// Sources are the files that it is made from. A change to one makes it out of date.
	Sources []string
	// Incremental says that the build tool remakes whatever is missing from the folder or older than its sources.
	// NoticesRemovals says that it also stops using what it made from a source that is gone.
	Incremental, NoticesRemovals bool
	// Outputs are patterns for the files in an incremental folder that can be run without the build tool.
	Outputs []string
}

// Built is an ignored file or folder that a build made.
type Built struct {
	Product
	Path string
	// Generated marks a file of generated code. inputs are the files that its header says it came from.
	Generated bool
	inputs    []string
}

var (
	generatorInputs  = []string{"*.proto", "*.thrift", "*.fbs", "*.capnp", "*.avsc", "*.graphql", "*.gql", "*.prisma", "*.y", "*.l", "*.g4", "*.peg", "*.pegjs", "*.templ", "*.po", "*openapi*", "*swagger*"}
	sourceCode       = slices.Concat(cSources, []string{"*.py", "*.pyi", "*.go", "*.rs", "*.js", "*.mjs", "*.cjs", "*.jsx", "*.ts", "*.mts", "*.tsx", "*.java", "*.kt", "*.rb", "*.css", "*.php"})
	versionFiles     = []string{"_version.py", "version.py", "__version__.py"}
	generatedNames   = slices.Concat(versionFiles, []string{"*.pb.*", "*_pb2*.py*", "*_pb.*", "*.gen.*", "*_gen.go", "*generated*.*", "*.d.ts", "*.min.js", "*.mo"})
	generatedFolders = []string{"gen", "generated", "__generated__", ".generated", "_generated"}
	generatedHeader  = lazyregexp.New(`(?i)\bgenerated\b|\bauto-?generated\b|do not (edit|modify)`)
	// privateName matches files of settings and keys, which tools also generate.
	privateName = lazyregexp.New(`(?i)(^|[._-])(env|envrc|secrets?|credentials?|keys?|local|private|settings|aws-exports|tfstate)([._-]|$)`)
	// compiledFrom gives the extensions of the files that compile to a file beside them.
	compiledFrom = map[string][]string{
		".js": {".ts", ".tsx", ".coffee", ".pegjs"}, ".css": {".scss", ".less"}, ".c": {".pyx", ".y", ".l"}, ".cpp": {".pyx"}, ".h": {".y"},
	}
)

// Recognize says which build made an ignored path of a checkout. It returns false for anything else, such as settings,
// keys, state and data. It goes by evidence of a build, so what it has never seen stays out.
func Recognize(checkout fs.FS, name string) (Built, bool) {
	info, err := fs.Lstat(checkout, name)
	if err != nil {
		return Built{}, false
	}
	if info.IsDir() {
		if built, ok := RecognizeBySigns(checkout, name); ok {
			return built, true
		}
	}
	for _, e := range Table {
		for _, product := range e.Products {
			if product.Folder == info.IsDir() && Matches(product.Names, name) && inProject(checkout, e, name, !product.Folder) {
				return Built{Product: product, Path: name}, true
			}
		}
	}
	built := Built{Product: Product{Folder: info.IsDir(), Sources: generatorInputs}, Path: name}
	switch {
	case info.IsDir():
		return built, Matches(generatedFolders, name) || holdsOnlyGenerated(checkout, name)
	case !info.Mode().IsRegular():
		return built, false
	case IsLockFile(name):
		return Built{Path: name}, true
	}
	head := readHead(checkout, name)
	if info.Mode()&0o100 != 0 && isProgram(head) {
		built.Sources = anyFile // It may have any file embedded in it.
		return built, true
	}
	built.Generated, built.inputs = true, namedInputs(string(head))
	if len(built.inputs) > 0 || Matches(versionFiles, name) {
		built.Sources = slices.DeleteFunc(slices.Clone(generatorInputs), func(kind string) bool {
			return !slices.ContainsFunc(built.inputs, func(input string) bool { return Matches([]string{kind}, input) })
		})
	}
	return built, isGenerated(checkout, name, head)
}

// RecognizeBySigns recognises the folders that only a build tool could have made.
func RecognizeBySigns(checkout fs.FS, folder string) (Built, bool) {
	inside, err := fs.Sub(checkout, folder)
	if err != nil {
		return Built{}, false
	}
	for _, e := range Table {
		for _, product := range e.Products {
			for _, sign := range product.Signs {
				// A search below the folder is kept to where it can be expected to find something.
				if strings.HasPrefix(sign, "*") && !inProject(checkout, e, folder, false) {
					continue
				}
				if found, _ := fs.Glob(inside, sign); len(found) > 0 {
					return Built{Product: product, Path: folder}, true
				}
			}
		}
	}
	return Built{}, false
}

// inProject reports whether name is beside an ecosystem's markers or, with anyDepth, somewhere below them.
func inProject(checkout fs.FS, e *Ecosystem, name string, anyDepth bool) bool {
	dir := path.Dir(name)
	for _, marker := range e.Markers {
		if _, err := fs.Stat(checkout, path.Join(dir, marker)); err == nil {
			return true
		}
	}
	return anyDepth && dir != "." && inProject(checkout, e, dir, true)
}

// ReadHead returns at most limit bytes from the start of a file, or nil if it cannot be opened.
func ReadHead(files fs.FS, name string, limit int64) []byte {
	file, err := files.Open(name)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, limit))
	return head
}

// readHead returns enough of a file to tell whether a tool made it.
func readHead(checkout fs.FS, name string) []byte { return ReadHead(checkout, name, 1024) }

// isProgram knows ELF and 64-bit Mach-O.
func isProgram(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\x7fELF")) || bytes.HasPrefix(head, []byte("\xcf\xfa\xed\xfe"))
}

func isGenerated(checkout fs.FS, name string, head []byte) bool {
	if privateName().MatchString(path.Base(name)) || !Matches(sourceCode, name) && path.Ext(name) != ".mo" {
		return false
	}
	if Matches(generatedNames, name) || generatedHeader().Match(head) {
		return true
	}
	extension := path.Ext(name)
	return slices.ContainsFunc(append([]string{extension + ".in"}, compiledFrom[extension]...), func(source string) bool {
		_, err := fs.Stat(checkout, strings.TrimSuffix(name, extension)+source)
		return err == nil
	})
}

// holdsOnlyGenerated reports whether a small folder has generated code and nothing else.
func holdsOnlyGenerated(checkout fs.FS, folder string) bool {
	const maxEntries = 500
	seen, generated := 0, 0
	err := fs.WalkDir(checkout, folder, func(name string, entry fs.DirEntry, err error) error {
		seen++
		switch {
		case err != nil || seen > maxEntries:
			return fs.ErrInvalid
		case entry.IsDir() || Matches([]string{"*.pyc", "__init__.py", ".gitignore"}, name):
			return nil
		case !entry.Type().IsRegular() || !isGenerated(checkout, name, readHead(checkout, name)):
			return fs.ErrInvalid
		}
		generated++
		return nil
	})
	return err == nil && generated > 0
}

// IsMadeBy reports whether an ecosystem has products of this kind.
func (b Built) IsMadeBy(e *Ecosystem) bool {
	return slices.ContainsFunc(e.Products, func(p Product) bool {
		if len(b.Signs) > 0 {
			return slices.Equal(p.Signs, b.Signs)
		}
		return p.Folder == b.Folder && Matches(p.Names, b.Path)
	})
}

// toolCaches are the ignored files whose absence changes no test.
var toolCaches = []string{
	"__pycache__", "*.pyc", ".*_cache", ".cache", ".hypothesis", ".tox", ".nox", ".coverage*", "coverage", "htmlcov", ".nyc_output", ".tap", "*.log",
	".DS_Store", ".idea", ".vscode", "*.iml", "*.swp", "*~", "*.tsbuildinfo", ".eslintcache", ".husky", ".benchmarks", "*.d",
}

// IsToolCache reports whether a path is named like a tool's or an editor's own notes.
func IsToolCache(name string) bool { return Matches(toolCaches, name) }

// IsSourceCode reports whether a file is named like code in one of the table's languages.
func IsSourceCode(file string) bool { return Matches(sourceCode, file) }

// MadeFrom reports whether a change to a file may make the product out of date.
func (b Built) MadeFrom(file string) bool {
	beside := b.Generated && path.Dir(file) == path.Dir(b.Path) && Stem(file) == Stem(b.Path)
	return beside || Matches(b.Sources, file) || slices.Contains(b.inputs, path.Base(file))
}

var fileName = lazyregexp.New(`[\w.-]+\.[a-z]\w*`)

func namedInputs(header string) (names []string) {
	for line := range strings.Lines(header) {
		if generatedHeader().MatchString(line) || strings.Contains(strings.ToLower(line), "source:") {
			names = append(names, fileName().FindAllString(line, -1)...)
		}
	}
	return names
}

// Stem returns a file's base name up to its first dot, or the $ of a JVM's inner class.
func Stem(file string) string {
	name := path.Base(file)
	if end := strings.IndexAny(name[1:], ".$"); end >= 0 {
		return name[:end+1]
	}
	return name
}
