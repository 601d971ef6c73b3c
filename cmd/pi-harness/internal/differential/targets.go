package differential

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
)

// maxDistance is how many references a target may be from a change. References are matched by name, so each
// further step takes in more functions that have nothing to do with it.
const maxDistance = 3

// language is what the check has to know of one.
type language interface {
	// index lists the declarations of one version, less those of its tests: either in the files that may differ from
	// the other's, or in the rest. Hashing is slow, so the rest have no hashes.
	index(ctx context.Context, s *search, side int, differing bool) ([]symbol, error)
	// instructions tell the model the form of a test.
	instructions(t target) string
	// scripts are shell commands with $work set to a folder that holds the file `test`. Build is run once, and fails
	// if the test cannot run. Once runs it, exits with 0 or brokenStatus or else has failed, and writes the lines
	// that it reached to $work/reached as PATH:LINE.
	scripts(t target) (build, once string)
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

// onChangedPaths returns the functions that differ and those that lead to them, nearest first.
func onChangedPaths(language language, versions [2][]symbol) []target {
	declared := map[string]*[2][]symbol{}
	users := map[string][]string{}
	for side, symbols := range versions {
		for _, s := range symbols {
			if declared[s.ID] == nil {
				declared[s.ID] = &[2][]symbol{}
			}
			declared[s.ID][side] = append(declared[s.ID][side], s)
			for _, ref := range s.Refs {
				users[ref] = append(users[ref], s.ID)
			}
		}
	}

	level, changedFolders := map[string]bool{}, map[string]bool{}
	for id, sides := range declared {
		if !slices.EqualFunc(sides[0], sides[1], func(a, b symbol) bool { return a.Hash == b.Hash }) {
			level[id], changedFolders[path.Dir(slices.Concat(sides[:]...)[0].Path)] = true, true
		}
	}
	var targets []target
	seen := maps.Clone(level)
	for distance := range maxDistance + 1 {
		next := map[string]bool{}
		for _, id := range slices.Sorted(maps.Keys(level)) {
			sides := declared[id]
			t := target{language: language, distance: distance}
			for side, symbols := range sides {
				for _, s := range symbols {
					if s.Callable {
						t.name, t.module, t.spans[side] = s.Name, cmp.Or(t.module, s.Module), append(t.spans[side], s.span)
					}
					for _, key := range s.Keys {
						for _, user := range users[key] {
							if !seen[user] {
								seen[user], next[user] = true, true
							}
						}
					}
				}
			}
			if len(t.spans[0]) > 0 && len(t.spans[1]) > 0 {
				targets = append(targets, t)
			}
		}
		level = next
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
