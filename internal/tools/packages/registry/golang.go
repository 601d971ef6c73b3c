package registry

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"regexp"
	"strings"

	"golang.org/x/mod/module"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

var goPath = regexp.MustCompile(`^(.+)/(@latest|@v/list|@v/(.+)\.(info|mod|zip))$`)

// goModule takes a module's path as it is written in a URL.
func (x *exchange) goModule(escaped string) (manifest.Package, error) {
	name, err := module.UnescapePath(escaped)
	p := manifest.Package{Registry: manifest.Go, Name: name}
	if err != nil || x.settings.isPrivateModule(name) {
		return p, errNotFound
	}
	return p, x.admit(p)
}

// isPrivateModule reports whether the user keeps a module's name from proxies.
func (s *Settings) isPrivateModule(name string) bool {
	return module.MatchPrefixPatterns(s.goEnv["GONOPROXY"], name)
}

func (s *Server) serveGo(x *exchange, rest string) error {
	if rest, ok := strings.CutPrefix(rest, "sumdb/"); ok {
		return x.serveSumDB(rest)
	}
	match := goPath.FindStringSubmatch(rest)
	if match == nil {
		return errNotFound
	}
	version, err := module.UnescapeVersion(match[3])
	if match[3] != "" && (err != nil || !validVersion(version)) {
		return errNotFound
	}
	p, err := x.goModule(match[1])
	if err != nil {
		return err
	}
	// Anything else is a query, such as a branch, whose answer changes.
	exact := version != "" && version == module.CanonicalVersion(version)
	if exact {
		x.gate.fetched(p, version, "")
	}
	return firstFound(s.settings.goProxies, func(proxy string) error { return x.send(resource{url: proxy + rest, immutable: exact}) })
}

// firstFound tries each registry until one has what is wanted, or fails in another way.
func firstFound(registries []string, try func(registry string) error) error {
	for _, registry := range registries {
		if err := try(registry); !isNotFound(err) {
			return err
		}
	}
	return errNotFound
}

// serveSumDB serves the checksum database, from the user's proxies if they have it.
func (x *exchange) serveSumDB(rest string) error {
	name, direct := x.settings.sumDB()
	rest, ok := strings.CutPrefix(rest, name+"/")
	if !ok {
		return errNotFound
	}
	switch release, isLookup := strings.CutPrefix(rest, "lookup/"); {
	case rest == "supported":
		x.w.WriteHeader(http.StatusOK)
		return nil
	case isLookup:
		escaped, version, _ := strings.Cut(release, "@")
		p, err := x.goModule(escaped)
		if err != nil || !validVersion(version) || module.MatchPrefixPatterns(x.settings.goEnv["GONOSUMDB"], p.Name) {
			return cmp.Or[error](err, errNotFound)
		}
	case rest != "latest":
		if _, err := tlog.ParseTilePath(rest); err != nil {
			return errNotFound
		}
	}
	var databases []string
	for _, proxy := range x.settings.goProxies {
		databases = append(databases, proxy+"sumdb/"+name+"/")
	}
	return firstFound(append(databases, direct), func(database string) error {
		return x.send(resource{url: database + rest, immutable: strings.HasPrefix(rest, "tile/")})
	})
}

// sumDB returns the name and address of the checksum database. GOSUMDB is NAME, NAME+KEY or NAME+KEY URL.
func (s *Settings) sumDB() (name, address string) {
	first, address, _ := strings.Cut(cmp.Or(s.goEnv["GOSUMDB"], publicSumDB), " ")
	name, _, _ = strings.Cut(first, "+")
	address = strings.TrimSuffix(cmp.Or(address, "https://"+name), "/") + "/"
	if name == "sum.golang.google.cn" {
		name = publicSumDB
	}
	return name, address
}

func (s *Server) goDependencies(ctx context.Context, l lookup) (needs []manifest.Need, err error) {
	name, nameErr := module.EscapePath(l.Name)
	version, versionErr := module.EscapeVersion(l.Version)
	// With no version there is nothing to look up yet: Go fetches a go.mod before anything that it requires.
	if nameErr != nil || versionErr != nil || l.Version == "" || s.settings.isPrivateModule(l.Name) {
		return nil, nil
	}
	err = firstFound(s.settings.goProxies, func(proxy string) error {
		text, _, err := s.upstream.read(ctx, resource{url: proxy + path.Join(name, "@v", version+".mod"), immutable: true})
		needs = manifest.ParseGoMod(text)
		return err
	})
	return needs, err
}
