package tools

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	maxSuggested = 5
	// maxSuggestionWalk bounds the time that a miss takes in a very large repository.
	maxSuggestionWalk = 20_000
)

// asTyped is a name as a model would write it. macOS decomposes accents and puts narrow spaces in screenshots' names,
// and nobody can see either.
func asTyped(name string) string { return strings.Map(plain, norm.NFKC.String(tool.Clean(name))) }

// actualSpelling returns the file's own spelling of a name that differs from it only as asTyped allows, and otherwise the name.
func actualSpelling(files fs.FS, name string) string {
	spelt := "."
	for part := range strings.SplitSeq(name, "/") {
		mayDiffer := strings.ContainsFunc(part, func(r rune) bool { return r >= utf8.RuneSelf || strings.ContainsRune(` '"\`, r) })
		if mayDiffer {
			if _, err := fs.Lstat(files, path.Join(spelt, part)); errors.Is(err, fs.ErrNotExist) {
				entries, _ := fs.ReadDir(files, spelt) // with no folder there is nothing to match
				typed := asTyped(part)
				if alike := slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return asTyped(entry.Name()) != typed }); len(alike) == 1 {
					part = alike[0].Name()
				}
			}
		}
		spelt = path.Join(spelt, part)
	}
	return spelt
}

// missed is failed for a tool whose path has to exist. It names the paths that may have been meant.
func (e *Env) missed(ctx context.Context, verb string, args tool.Args, cause error) (tool.Result, error) {
	result, err := failed(verb, args, cause)
	if err != nil || !errors.Is(cause, fs.ErrNotExist) && !errors.Is(cause, syscall.ENOTDIR) {
		return result, err
	}
	name, err := e.Workspace.Rel(args.String("path"))
	if err != nil {
		return result, nil
	}
	if target, err := fs.ReadLink(e.Workspace.FS(), name); err == nil {
		result.Output += " It is a symlink to " + target + "."
	} else if strings.Contains(name, "*") {
		result.Output += " A path is not a glob: use grep's glob or find's pattern."
	} else if near := e.nearNames(ctx, name); len(near) > 0 {
		result.Output += " Did you mean " + strings.Join(near, ", ") + "?"
	}
	return result, nil
}

// nearNames returns the paths whose last part is most like that of a missing one, the closest first.
func (e *Env) nearNames(ctx context.Context, missing string) []string {
	type candidate struct {
		name     string
		distance int
	}
	// Models copy names with the marks around them, as in @src/a.go and src/a.go:12.
	missing, _, _ = strings.Cut(strings.Trim(missing, "@`'\" "), ":")
	wanted := strings.ToLower(asTyped(path.Base(missing)))
	var near []candidate
	consider := func(name string) {
		base := strings.ToLower(asTyped(path.Base(name)))
		distance := 0
		switch {
		case base == wanted:
		case stem(base) == stem(wanted) && stem(base) != "":
			distance = 2
		case len(wanted) > 4 && oneSlipApart(base, wanted):
			distance = 3
		default:
			return
		}
		if !strings.EqualFold(path.Dir(name), path.Dir(missing)) {
			distance += 3
		}
		if !slices.Contains(near, candidate{name, distance}) {
			near = append(near, candidate{name, distance})
		}
	}
	beside, _ := fs.ReadDir(e.Workspace.FS(), path.Dir(missing)) // the folder may be what is missing
	for _, entry := range beside {
		consider(path.Join(path.Dir(missing), entry.Name()))
	}
	seen := 0
	for name := range e.newWalker(ctx).walk(".") {
		consider(name)
		if seen == maxSuggestionWalk || len(near) > 100*maxSuggested {
			break
		}
		seen++
	}
	slices.SortStableFunc(near, func(a, b candidate) int {
		return cmp.Or(a.distance-b.distance, commonSuffix(b.name, missing)-commonSuffix(a.name, missing))
	})
	var names []string
	for _, c := range near[:min(len(near), maxSuggested)] {
		names = append(names, c.name)
	}
	return names
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// oneSlipApart is true for a letter that is missing, added or wrong, and for two that are swapped.
func oneSlipApart(a, b string) bool {
	start := commonPrefix(a, b)
	end := commonSuffix(a[start:], b[start:])
	a, b = a[start:len(a)-end], b[start:len(b)-end]
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
