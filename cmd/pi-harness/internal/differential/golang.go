package differential

import (
	"context"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// maxSource leaves out generated tables.
const maxSource = 2 << 20

type golang struct{}

var notGoSource = regexp.MustCompile(`_test\.go$|(^|/)(vendor/|testdata/|[._])`)

func (golang) index(ctx context.Context, s *search, side int) ([]symbol, error) {
	files, err := readGo(ctx, s, side, true)
	return parseGo(files, true), err
}

func (golang) shared(ctx context.Context, s *search) (sharedSymbols, error) {
	files, err := readGo(ctx, s, 0, false)
	return lazyGoSymbols(files, s.changed), err
}

// readGo returns the sources that differ from the other version's, or else the rest.
func readGo(ctx context.Context, s *search, side int, differing bool) ([]goFile, error) {
	files, err := snapshot.DiffContent(ctx, s.store, "", s.Trees[side])
	if err != nil {
		return nil, err
	}
	var paths []string
	var entries []*snapshot.Entry
	for _, file := range files {
		if _, differs := slices.BinarySearch(s.changed, file.Path); differs != differing {
			continue
		}
		if path.Ext(file.Path) == ".go" && !notGoSource.MatchString(file.Path) && file.New.GetKind() == snapshot.File && file.New.GetSize() <= maxSource {
			paths, entries = append(paths, file.Path), append(entries, file.New)
		}
	}
	sources := make([]goFile, len(entries))
	return sources, snapshot.ReadAll(ctx, s.store, entries, func(i int, source []byte) error {
		sources[i] = goFile{paths[i], source}
		return nil
	})
}

// goSymbols has none for a file that does not parse. A bare name is keyed by its folder, and a selector by a dot.
func goSymbols(name string, source []byte, withHashes bool) (symbols []symbol) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil
	}
	scope, hashes := path.Dir(name)+":", map[ast.Node]string{}
	add := func(node, hashed ast.Node, declared, receiver string, callable bool) {
		if withHashes && hashes[hashed] == "" {
			hash := sha256.New()
			// Printed without positions, the layout of the source does not count.
			_ = printer.Fprint(hash, token.NewFileSet(), hashed)
			hashes[hashed] = string(hash.Sum(nil))
		}
		s := symbol{
			Name: strings.TrimPrefix(receiver+"."+declared, "."), Hash: hashes[hashed], Callable: callable, Module: file.Name.Name,
			Refs: goReferences(node, scope), span: span{name, positions.PositionFor(node.Pos(), false).Line, positions.PositionFor(node.End(), false).Line},
		}
		s.ID = scope + s.Name
		if receiver == "" {
			s.Keys = append(s.Keys, scope+declared)
		}
		if receiver != "" || token.IsExported(declared) {
			s.Keys = append(s.Keys, "."+declared)
		}
		if callable {
			s.Refs = append(s.Refs, scope+"init")
		}
		symbols = append(symbols, s)
	}
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			receiver := receiverType(d)
			add(d, d, d.Name.Name, receiver, d.Body != nil && (receiver != "" || d.Name.Name != "init" && d.Name.Name != "main"))
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					add(spec, spec, spec.Name.Name, "", false)
				case *ast.ValueSpec:
					// A constant with no value of its own takes it from its place in the group.
					hashed := ast.Node(spec)
					if d.Tok == token.CONST && len(spec.Values) == 0 {
						hashed = d
					}
					for _, value := range spec.Names {
						if value.Name != "_" {
							add(spec, hashed, value.Name, "", false)
						}
					}
				}
			}
		}
	}
	return symbols
}

func receiverType(function *ast.FuncDecl) (name string) {
	if function.Recv.NumFields() > 0 {
		for node := range ast.Preorder(function.Recv.List[0].Type) {
			if identifier, ok := node.(*ast.Ident); ok {
				return identifier.Name
			}
		}
	}
	return ""
}

func goReferences(declaration ast.Node, scope string) (refs []string) {
	selected := map[*ast.Ident]bool{}
	for node := range ast.Preorder(declaration) {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			selected[node.Sel], refs = true, append(refs, "."+node.Sel.Name)
		case *ast.Ident:
			if !selected[node] {
				refs = append(refs, scope+node.Name)
			}
		}
	}
	return refs
}

func (golang) instructions(t target) string {
	return fmt.Sprintf("Each test is a whole Go file in `package %s`, beside %s, with one test function named TestDifferential. "+
		"Its first line is `// Input: ` and the call that it tries. The package's other test files are not there.", t.module, t.path())
}

// A block counts as reached if the test runs it more often than the package's initialisation alone does.
func (golang) scripts(t target) (build, once string) {
	folder := shellescape.Quote("./" + path.Dir(t.path()))
	build = fmt.Sprintf(`cd %s && rm -f ./*_test.go && cp "$work/test" differential_test.go &&
go test -c -vet=off -cover -covermode=count -o "$work/binary" . &&
"$work/binary" -test.list '^TestDifferential$' -test.gocoverdir "$work" | grep -qx TestDifferential &&
"$work/binary" -test.run '^$' -test.coverprofile "$work/idle" >/dev/null ||
{ echo 'The file must compile, and must have a TestDifferential.'; exit 1; }`, folder)
	once = fmt.Sprintf(`cd %s && "$work/binary" -test.run '^TestDifferential$' -test.timeout %s -test.coverprofile "$work/profile" >"$work/printed" 2>&1
status=$?
grep -v '^coverage: ' "$work/printed"
[ $status = 0 ] || exit 1
grep -Fxv -f "$work/idle" "$work/profile" | sed 's|.*/||; s|\.[0-9]*,[0-9. ]*$||' |
while IFS= read -r line; do printf '%%s\n' %s"$line"; done >"$work/reached"`,
		folder, testTimeout, shellescape.Quote(strings.TrimSuffix(t.path(), path.Base(t.path()))))
	return build, once
}
