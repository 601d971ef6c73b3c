package registry

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// lookupsAtOnce bounds the requests that one search has in flight.
const lookupsAtOnce = 16

// Scope says which packages a workspace may have. Its functions are called only when a command asks for a package that
// is not yet known to be allowed.
type Scope struct {
	// All allows every package.
	All bool
	// Start returns what the starting tree's manifests and lock files need.
	Start func(context.Context) ([]manifest.Need, error)
	// Current does the same for the workspace's present files. They allow nothing, and only say which versions to look at.
	Current func(context.Context) ([]manifest.Need, error)
	// Approved returns the packages that a person has approved.
	Approved func() []string
}

// standardTools are what package managers fetch for their own use, without any manifest naming them.
var standardTools = map[string][]string{
	manifest.NPM: {"npm", "pnpm", "yarn", "@yarnpkg/cli-dist", "@pnpm/exe", "node-gyp"},
	manifest.PyPI: {
		"pip", "setuptools", "setuptools-scm", "wheel", "packaging", "editables", "hatchling", "flit-core", "poetry-core", "pdm-backend",
		"uv-build", "cmake", "ninja", "patchelf", "pytest",
	},
	manifest.Go: {"golang.org/toolchain"},
	manifest.Maven: {
		"org.apache.maven:*", "org.apache.maven.*:*", "org.codehaus:mojo", "org.codehaus.plexus:*", "org.junit.platform:*",
		"org.junit.jupiter:junit-jupiter-engine", "org.junit.vintage:junit-vintage-engine",
	},
}

// lookup asks a registry what a package depends on.
type lookup struct {
	manifest.Need
	// inUse says that a command has fetched this or a lock file lists it. The client may then pick any version in the
	// range and any optional dependency, so all of those count.
	inUse bool
	// file is the Python distribution that was fetched, if one was.
	file string
}

// gate decides whether a package is in a Scope, or is a dependency of one that is.
//
// Clients skip what they have cached or locked, so a request can come without those for the packages that led to it.
// The gate therefore searches the registry's dependency graph itself, only as far as it has to, and starting with what
// was fetched last.
type gate struct {
	scope        Scope
	dependencies func(context.Context, lookup) ([]manifest.Need, error)
	// searching is held for a whole search, and guards started.
	searching chan struct{}
	started   bool

	mu sync.Mutex
	// allowed holds each way in which a package is needed.
	allowed  map[manifest.Package][]manifest.Need
	patterns []string
	// inUse holds each package's releases that were fetched or newly locked. An empty version stands for its listing.
	inUse map[manifest.Package][]lookup
	// seen holds the lookups that are queued, done or needless.
	seen map[lookup]bool
	// urgent and later are the queues of lookups for each kind of registry.
	urgent, later map[string][]lookup
}

func newGate(scope Scope, dependencies func(context.Context, lookup) ([]manifest.Need, error)) *gate {
	return &gate{
		scope: scope, dependencies: dependencies, searching: make(chan struct{}, 1),
		allowed: map[manifest.Package][]manifest.Need{}, inUse: map[manifest.Package][]lookup{}, seen: map[lookup]bool{},
		urgent: map[string][]lookup{}, later: map[string][]lookup{},
	}
}

func (g *gate) known(p manifest.Package) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, p.String())
		return matched
	}
	if g.allowed[p] == nil && p.Registry == manifest.Maven && slices.ContainsFunc(g.patterns, matches) {
		g.allow(manifest.Need{Package: p}, false)
	}
	return g.allowed[p] != nil
}

// allows fails if a registry that would have to be asked cannot be reached.
func (g *gate) allows(ctx context.Context, p manifest.Package) (bool, error) {
	if g.scope.All || g.known(p) {
		return true, nil
	}
	select {
	case g.searching <- struct{}{}:
		defer func() { <-g.searching }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if g.known(p) {
		return true, nil
	}
	if err := g.readScope(ctx); err != nil {
		return false, err
	}
	for !g.known(p) {
		batch := g.take(p.Registry)
		if len(batch) == 0 {
			return false, nil
		}
		if err := g.lookUp(ctx, batch); err != nil && !g.known(p) {
			return false, err
		}
	}
	return true, nil
}

func (g *gate) readScope(ctx context.Context) error {
	var start []manifest.Need
	current, err := g.scope.Current(ctx)
	if err == nil && !g.started {
		start, err = g.scope.Start(ctx)
	}
	if err != nil {
		return err
	}
	approved := g.scope.Approved()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.started {
		g.allowStart(start)
	}
	g.started = true
	for _, name := range approved {
		g.allow(manifest.Need{Package: manifest.ParsePackage(name)}, true)
	}
	for _, need := range current {
		if !g.seen[lookup{Need: need}] && (need.Version != "" || need.Range != "") && !need.Elsewhere {
			g.use(lookup{Need: manifest.Need{Package: need.Package, Version: need.Version, Range: need.Range}})
		}
	}
	return nil
}

func (g *gate) allowStart(needs []manifest.Need) {
	locked := map[manifest.Package]bool{}
	for _, need := range needs {
		locked[need.Package] = locked[need.Package] || need.Locked
	}
	for _, need := range needs {
		g.allow(need, !locked[need.Package] && !need.Optional)
		g.seen[lookup{Need: need}] = true
	}
	for registry, names := range standardTools {
		for _, name := range names {
			g.allow(manifest.Need{Package: manifest.Package{Registry: registry, Name: name}}, false)
		}
	}
}

// allow lets a package through. With follow, its dependencies are looked up even if no command fetches it.
func (g *gate) allow(need manifest.Need, follow bool) {
	switch {
	case need.Elsewhere:
		return
	case need.Registry == manifest.Maven && strings.Contains(need.Name, "*"):
		if !slices.Contains(g.patterns, need.String()) {
			g.patterns = append(g.patterns, need.String())
		}
		return
	}
	need.Locked, need.Optional, need.Marker = false, false, ""
	if follow {
		g.enqueue(g.later, lookup{Need: need})
	}
	if slices.Contains(g.allowed[need.Package], need) {
		return
	}
	g.allowed[need.Package] = append(g.allowed[need.Package], need)
	for _, used := range g.inUse[need.Package] {
		g.enqueueUse(used, need)
	}
	// Go finds the module of an import path by trying each of its prefixes.
	if prefix := path.Dir(need.Name); need.Registry == manifest.Go && strings.Contains(need.Name, "/") && prefix != need.Name {
		g.allow(manifest.Need{Package: manifest.Package{Registry: manifest.Go, Name: prefix}}, false)
	}
}

// fetched notes that a command got a release of an allowed package or, with no version, its listing.
func (g *gate) fetched(p manifest.Package, version, file string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.use(lookup{Need: manifest.Need{Package: p, Version: version}, file: file})
}

func (g *gate) use(used lookup) {
	if slices.Contains(g.inUse[used.Package], used) {
		return
	}
	g.inUse[used.Package] = append(g.inUse[used.Package], used)
	for _, need := range g.allowed[used.Package] {
		g.enqueueUse(used, need)
	}
}

func (g *gate) enqueueUse(used lookup, need manifest.Need) {
	if used.Version != "" || used.Range != "" {
		need.Version, need.Range = used.Version, used.Range
	}
	g.enqueue(g.urgent, lookup{need, true, used.file})
}

func (g *gate) enqueue(queues map[string][]lookup, l lookup) {
	if !g.seen[l] {
		g.seen[l] = true
		queues[l.Registry] = append(queues[l.Registry], l)
	}
}

// take returns the newest urgent lookups, or else the oldest of the others.
func (g *gate) take(registry string) []lookup {
	g.mu.Lock()
	defer g.mu.Unlock()
	if queue := g.urgent[registry]; len(queue) > 0 {
		cut := max(0, len(queue)-lookupsAtOnce)
		g.urgent[registry] = queue[:cut]
		return slices.Clone(queue[cut:])
	}
	queue := g.later[registry]
	cut := min(len(queue), lookupsAtOnce)
	g.later[registry] = queue[cut:]
	return queue[:cut]
}

// lookUp allows what the batch depends on. A lookup that may work another time goes back in the queue.
func (g *gate) lookUp(ctx context.Context, batch []lookup) error {
	errs := make([]error, len(batch))
	var running sync.WaitGroup
	for i, l := range batch {
		running.Go(func() {
			needs, err := g.dependencies(ctx, l)
			g.mu.Lock()
			defer g.mu.Unlock()
			if err != nil && !isFinal(err) {
				errs[i], g.later[l.Registry] = err, append(g.later[l.Registry], l)
			}
			for _, need := range needs {
				if l.inUse || !need.Optional {
					g.allow(need, !need.Optional)
				}
			}
		})
	}
	running.Wait()
	return cmp.Or(errs...)
}
