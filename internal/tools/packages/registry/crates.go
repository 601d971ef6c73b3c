package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"path"
	"regexp"
	"strings"

	"deps.dev/util/semver"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// cratePrefix returns the folders that an index keeps a crate in.
func cratePrefix(name string) string {
	switch len(name) {
	case 1:
		return "1"
	case 2:
		return "2"
	case 3:
		return "3/" + name[:1]
	}
	return name[:2] + "/" + name[2:4]
}

func (s *Server) crateListing(p manifest.Package) resource {
	return resource{url: s.settings.crates + cratePrefix(p.Name) + "/" + p.Name}
}

// serveCrateIndex answers for crates.io, from the user's replacement for it if there is one.
func (s *Server) serveCrateIndex(x *exchange, rest string) error {
	if s.settings.crates == "" {
		return errNotFound
	}
	if rest == "config.json" {
		return x.sendListing([]byte(`{"dl":"`+strings.TrimSuffix(cratesFiles, "/")+`"}`), "application/json")
	}
	p := manifest.Crate(path.Base(rest))
	if err := x.admit(p); err != nil {
		return err
	}
	x.gate.fetched(p, "", "")
	return x.send(s.crateListing(p))
}

// crateRelease is a line of a listing.
type crateRelease struct {
	Vers, Cksum string
	Deps        []struct {
		Name, Package, Req, Kind string
		Optional                 bool
	}
}

func (s *Server) crateReleases(ctx context.Context, p manifest.Package) (releases []crateRelease, err error) {
	text, _, err := s.upstream.read(ctx, s.crateListing(p))
	for line := range bytes.Lines(text) {
		var r crateRelease
		if json.Unmarshal(line, &r) == nil {
			releases = append(releases, r)
		}
	}
	return releases, err
}

var cratePath = regexp.MustCompile(`^([^/]+)/([^/]+)/download$`)

func (s *Server) serveCrate(x *exchange, rest string) error {
	match := cratePath.FindStringSubmatch(rest)
	if match == nil || s.settings.crates == "" || !validVersion(match[2]) {
		return errNotFound
	}
	name, version, p := match[1], match[2], manifest.Crate(match[1])
	if err := x.admit(p); err != nil {
		return err
	}
	text, _, err := s.upstream.read(x.ctx, resource{url: s.settings.crates + "config.json"})
	if err != nil {
		return err
	}
	var config struct{ DL string }
	if err := json.Unmarshal(text, &config); err != nil {
		return errNotFound
	}
	if !strings.Contains(config.DL, "{") {
		config.DL = strings.TrimSuffix(config.DL, "/") + "/{crate}/{version}/download"
	}
	var checksum string
	if strings.Contains(config.DL, "{sha256-checksum}") {
		releases, err := s.crateReleases(x.ctx, p)
		if err != nil {
			return err
		}
		for _, r := range releases {
			if r.Vers == version {
				checksum = r.Cksum
			}
		}
	}
	x.gate.fetched(p, version, "")
	return x.send(resource{immutable: true, url: strings.NewReplacer(
		"{crate}", name, "{version}", version, "{prefix}", cratePrefix(name), "{lowerprefix}", cratePrefix(p.Name), "{sha256-checksum}", checksum,
	).Replace(config.DL)})
}

func (s *Server) crateDependencies(ctx context.Context, l lookup) ([]manifest.Need, error) {
	return s.listedNeeds(semver.Cargo, l, func() (releases []release, err error) {
		listed, err := s.crateReleases(ctx, l.Package)
		for _, r := range listed {
			var needs []manifest.Need
			for _, d := range r.Deps {
				if d.Kind != "dev" {
					needs = append(needs, manifest.Need{Package: manifest.Crate(cmp.Or(d.Package, d.Name)), Range: d.Req, Optional: d.Optional})
				}
			}
			releases = append(releases, release{version: r.Vers, needs: needs})
		}
		return releases, err
	})
}
