package registry

import (
	"slices"

	"deps.dev/util/semver"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// release is one version in a registry's listing of a package.
type release struct {
	version string
	parsed  *semver.Version
	needs   []manifest.Need
}

// newestFirst parses the versions and sorts by them, with prereleases last. It drops any that it cannot parse.
func newestFirst(system semver.System, releases []release) []release {
	for i := range releases {
		releases[i].parsed, _ = system.Parse(releases[i].version)
	}
	releases = slices.DeleteFunc(releases, func(r release) bool { return r.parsed == nil })
	slices.SortFunc(releases, func(a, b release) int {
		switch {
		case a.parsed.IsPrerelease() == b.parsed.IsPrerelease():
			return b.parsed.Compare(a.parsed)
		case a.parsed.IsPrerelease():
			return 1
		}
		return -1
	})
	return releases
}

// fitting returns the releases that will do for a need. A range that cannot be parsed, such as a tag, fits all.
func fitting(system semver.System, releases []release, need manifest.Need) (fit []release) {
	constraint, err := system.ParseConstraint(need.Range)
	for _, r := range releases {
		if need.Version != "" && r.version != need.Version {
			continue
		}
		if need.Range == "" || err != nil || constraint.MatchVersion(r.parsed) {
			fit = append(fit, r)
		}
	}
	return fit
}

// listedNeeds answers a lookup from a listing that has every release's dependencies. Those of all but the best release
// count as optional. It calls list only until that has worked for the package.
func (s *Server) listedNeeds(system semver.System, l lookup, list func() ([]release, error)) (needs []manifest.Need, err error) {
	s.mu.Lock()
	releases, parsed := s.releases[l.Package]
	s.mu.Unlock()
	if !parsed {
		releases, err = list()
		releases = newestFirst(system, releases)
		if err == nil {
			s.mu.Lock()
			s.releases[l.Package] = releases
			s.mu.Unlock()
		}
	}
	seen := map[manifest.Need]bool{}
	for i, r := range fitting(system, releases, l.Need) {
		if i > 0 && !l.inUse {
			break
		}
		for _, need := range r.needs {
			if !seen[need] {
				seen[need] = true
				need.Optional = need.Optional || i > 0
				needs = append(needs, need)
			}
		}
	}
	return needs, err
}
