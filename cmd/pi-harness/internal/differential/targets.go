package differential

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"sort"
)

// maxDistance is how many references a target may be from a change. References are matched by name, so each
// further step takes in more functions that have nothing to do with it.
const maxDistance = 3

// language is what the check has to know of one.
type language interface {
	// index lists the declarations in the files of one version that may differ from the other's, less those of its tests.
	index(ctx context.Context, s *search, side int) ([]symbol, error)
	// shared gives those of the other files. Hashing is slow, so they have no hashes.
	shared(ctx context.Context, s *search) (sharedSymbols, error)
	// instructions tell the model the form of a test.
	instructions(t target) string
	// scripts are shell commands with $work set to a folder that holds the file `test`. Build is run once, and fails
	// if the test cannot run. Once runs it, exits with 0 or brokenStatus or else has failed, and writes the lines
	// that it reached to $work/reached as PATH:LINE.
	scripts(t target) (build, once string)
}

// sharedSymbols hands out, once each, the symbols of the files that both versions have. The first call gives at least
// those that share an ID with a file that differs. Each call gives at least those that refer to the keys, with all that
// share their IDs.
type sharedSymbols func(keys map[string]bool) []symbol

func allAtOnce(symbols []symbol) sharedSymbols {
	return func(map[string]bool) (first []symbol) {
		first, symbols = symbols, nil
		return first
	}
}

var languages = map[string]language{".go": golang{}, ".py": python{}}

// symbol is a declaration.
type symbol struct {
	// ID is the same in both versions. Several declarations may share one.
	ID, Name string
	// Keys are what the Refs of others hold if they may use it.
	Keys, Refs []string
	// Hash leaves out comments.
	Hash     string
	Callable bool
	// Module is the package that it is in, or the module that it is imported from.
	Module string
	span
}

type span struct {
	Path       string
	Start, End int
}

// target is a function that both versions have.
type target struct {
	language     language
	name, module string
	distance     int
	// spans say where it is in each version.
	spans [2][]span
}

func (t target) path() string { return t.spans[0][0].Path }

// declarations holds the symbols with each ID in each version, in the order of their paths.
type declarations map[string]*[2][]*symbol

func (d declarations) add(symbols []symbol, sides ...int) {
	for i := range symbols {
		s := &symbols[i]
		if d[s.ID] == nil {
			d[s.ID] = &[2][]*symbol{}
		}
		for _, side := range sides {
			list := d[s.ID][side]
			d[s.ID][side] = slices.Insert(list, sort.Search(len(list), func(i int) bool { return list[i].Path > s.Path }), s)
		}
	}
}

// users returns the IDs that refer to one of the keys and have not been seen.
func (d declarations) users(keys, seen map[string]bool) map[string]bool {
	refers := func(s *symbol) bool { return slices.ContainsFunc(s.Refs, func(ref string) bool { return keys[ref] }) }
	users := map[string]bool{}
	for id, sides := range d {
		if !seen[id] && (slices.ContainsFunc(sides[0], refers) || !slices.Equal(sides[0], sides[1]) && slices.ContainsFunc(sides[1], refers)) {
			users[id] = true
		}
	}
	return users
}

// onChangedPaths returns the functions that differ and those that lead to them, nearest first.
func onChangedPaths(language language, versions [2][]symbol, shared sharedSymbols) []target {
	declared := declarations{}
	declared.add(shared(nil), 0, 1)
	for side, symbols := range versions {
		declared.add(symbols, side)
	}

	level, changedFolders := map[string]bool{}, map[string]bool{}
	for id, sides := range declared {
		if !slices.EqualFunc(sides[0], sides[1], func(a, b *symbol) bool { return a.Hash == b.Hash }) {
			level[id], changedFolders[path.Dir(slices.Concat(sides[:]...)[0].Path)] = true, true
		}
	}
	var targets []target
	seen := map[string]bool{}
	for distance := range maxDistance + 1 {
		keys := map[string]bool{}
		for _, id := range slices.Sorted(maps.Keys(level)) {
			seen[id] = true
			t := target{language: language, distance: distance}
			for side, symbols := range declared[id] {
				for _, s := range symbols {
					if s.Callable {
						t.name, t.module, t.spans[side] = s.Name, cmp.Or(t.module, s.Module), append(t.spans[side], s.span)
					}
					for _, key := range s.Keys {
						keys[key] = true
					}
				}
			}
			if len(t.spans[0]) > 0 && len(t.spans[1]) > 0 {
				targets = append(targets, t)
			}
		}
		if distance < maxDistance {
			declared.add(shared(keys), 0, 1)
			level = declared.users(keys, seen)
		}
	}
	// A name that matches beside the change is more likely to be a real use of it.
	rank := func(t target) int {
		if changedFolders[path.Dir(t.path())] {
			return 2 * t.distance
		}
		return 2*t.distance + 1
	}
	slices.SortStableFunc(targets, func(a, b target) int { return rank(a) - rank(b) })
	return targets
}
