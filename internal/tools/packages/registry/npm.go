package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"path"
	"regexp"
	"strings"

	"deps.dev/util/semver"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

const (
	npmFull  = "application/json"
	npmShort = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*"
)

// npmPath splits a request into a package's name and the rest. GitHub's registry has its files under download/.
var npmPath = regexp.MustCompile(`^(?:download/(@[^/]+/[^/]+)|((?:@[^/]+/)?[^/]+))(?:/(.*))?$`)

// npmPackage is a package in one registry.
type npmPackage struct{ registry, name string }

func (p npmPackage) id() manifest.Package {
	return manifest.Package{Registry: manifest.NPM, Name: p.name}
}

func (p npmPackage) listing(accept string) resource {
	return resource{url: p.registry + strings.Replace(p.name, "/", "%2f", 1), accept: accept}
}

// tarballPrefix is what the usual address of a release has before its version.
func (p npmPackage) tarballPrefix() string { return p.name + "/-/" + path.Base(p.name) + "-" }

// npmPackage keeps the names of a private scope from every other registry.
func (s *Server) npmPackage(registry, name string) npmPackage {
	scope, _, _ := strings.Cut(name, "/")
	return npmPackage{cmp.Or(s.settings.npmScopes[scope], registry), name}
}

func (s *Server) npmRegistry(registry string) func(*exchange, string) error {
	return func(x *exchange, rest string) error {
		match := npmPath.FindStringSubmatch(rest)
		if match == nil || match[2] == "-" {
			return errNotFound
		}
		p := s.npmPackage(registry, match[1]+match[2])
		if err := x.admit(p.id()); err != nil {
			return err
		}
		switch {
		case match[3] == "":
			return x.serveNPMListing(p)
		case match[1] == "" && !strings.Contains(match[3], "/"):
			return x.serveNPMRelease(p, match[3])
		}
		version := strings.TrimSuffix(strings.TrimPrefix(rest, p.tarballPrefix()), ".tgz")
		if _, err := semver.NPM.Parse(version); err == nil && validVersion(version) {
			// Going straight to the usual address saves an install from a lock file half of its requests.
			x.gate.fetched(p.id(), version, "")
			if err := x.send(resource{url: p.registry + p.tarballPrefix() + version + ".tgz", immutable: true}); !isNotFound(err) {
				return err
			}
		}
		return x.serveListedTarball(p)
	}
}

func (x *exchange) serveNPMListing(p npmPackage) error {
	listing := p.listing(npmFull)
	if strings.Contains(x.accept, "vnd.npm.install") {
		listing = p.listing(npmShort)
	}
	text, mediaType, err := x.upstream.read(x.ctx, listing)
	if err != nil {
		return err
	}
	x.mu.Lock()
	x.listings[p.name] = listing
	x.mu.Unlock()
	x.noteTarballs(p, text)
	x.gate.fetched(p.id(), "", "")
	return x.sendListing(text, mediaType)
}

// noteTarballs remembers the addresses in a listing that no route would lead to. It does without parsing the JSON,
// which can be tens of megabytes.
func (x *exchange) noteTarballs(p npmPackage, listing []byte) {
	usual := []byte(p.registry + p.tarballPrefix())
	for {
		_, after, found := bytes.Cut(listing, []byte(`"tarball"`))
		if !found {
			return
		}
		listing = bytes.TrimLeft(after, ": \t\r\n\"")
		if bytes.HasPrefix(listing, usual) {
			continue
		}
		quoted, _, _ := bytes.Cut(listing, []byte(`"`))
		address := plainAddress(strings.ReplaceAll(string(quoted), `\/`, "/"))
		x.addFileHost(address)
		x.mu.Lock()
		x.tarballs[address] = p
		x.mu.Unlock()
	}
}

// plainAddress returns a listed URL as an exchange would have it.
func plainAddress(listed string) string {
	u, err := url.Parse(listed)
	if err != nil {
		return ""
	}
	return originOf(u) + u.Path
}

// readNPMListing prefers the form that a command has fetched, which is in the cache.
func (s *Server) readNPMListing(ctx context.Context, p npmPackage, into any) error {
	s.mu.Lock()
	listing := cmp.Or(s.listings[p.name], p.listing(npmShort))
	s.mu.Unlock()
	text, _, err := s.upstream.read(ctx, listing)
	_ = json.Unmarshal(text, into) // Old releases have fields of the wrong type, which leave the others filled.
	return err
}

// serveNPMRelease sends one release's description, as Corepack asks for it.
func (x *exchange) serveNPMRelease(p npmPackage, versionOrTag string) error {
	var listing struct {
		Tags     map[string]string `json:"dist-tags"`
		Versions map[string]json.RawMessage
	}
	if err := x.readNPMListing(x.ctx, p, &listing); err != nil {
		return err
	}
	text := listing.Versions[cmp.Or(listing.Tags[versionOrTag], versionOrTag)]
	if text == nil {
		return errNotFound
	}
	x.noteTarballs(p, text)
	if strings.HasPrefix(x.address, "/") {
		// Corepack sends to its own registry only the downloads that name the public one.
		text = bytes.ReplaceAll(text, []byte(p.registry), []byte(publicNPM))
	}
	return x.sendListing(text, npmFull)
}

// serveListedTarball finds the file that was asked for in the registry's own listing.
func (x *exchange) serveListedTarball(p npmPackage) error {
	var listing struct {
		Versions map[string]struct{ Dist struct{ Tarball string } }
	}
	if err := x.readNPMListing(x.ctx, p, &listing); err != nil {
		return err
	}
	var found string
	for version, r := range listing.Versions {
		address := plainAddress(r.Dist.Tarball)
		if address == x.address || found == "" && strings.HasSuffix(x.address, "/"+path.Base(p.name)+"-"+version+".tgz") {
			found = version
		}
	}
	if found == "" {
		return errNotFound
	}
	x.gate.fetched(p.id(), found, "")
	return x.send(resource{url: listing.Versions[found].Dist.Tarball, immutable: true})
}

func (s *Server) npmDependencies(ctx context.Context, l lookup) ([]manifest.Need, error) {
	return s.listedNeeds(semver.NPM, l, func() (releases []release, err error) {
		var listing struct {
			Versions map[string]manifest.NPMDependencies
		}
		err = s.readNPMListing(ctx, s.npmPackage(s.settings.npm, l.Name), &listing)
		for version, dependencies := range listing.Versions {
			releases = append(releases, release{version: version, needs: dependencies.Needs()})
		}
		return releases, err
	})
}
