// Package registry serves npm, PyPI, Go, crates and Maven packages to a sandbox that has no network.
//
// It is read-only, and forwards nothing. It takes a package's name and version from a command's request, and builds its
// own request to the registry that the user's tools are set to use, with their credentials. A package outside the
// workspace's Scope is refused before its name is sent anywhere.
//
// npm, PyPI and crates clients reach it as an HTTP proxy, and so write the real addresses in their lock files. Go and
// Maven write none, and use it as their registry.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

const (
	// maxRefused bounds what a person is asked about at once.
	maxRefused  = 50
	maxProblems = 3
)

// Options configure a Server.
type Options struct {
	Settings *Settings
	Scope    Scope
	Cache    Cache
	// Transport returns the way to a host. One that is not configured was named by a registry's listing or redirect.
	Transport func(configured bool) http.RoundTripper
}

// Server serves one workspace.
type Server struct {
	settings *Settings
	upstream *upstream
	gate     *gate

	// parents holds the parent POMs that have been parsed, which many artifacts share.
	parents sync.Map

	mu sync.Mutex
	// fileHosts holds the HOST:PORT of each place where a listing has said that files are.
	fileHosts map[string]bool
	// tarballs gives the npm package of each listed address that does not have the usual form.
	tarballs map[string]npmPackage
	// listings holds how each npm listing was fetched, and releases what has been parsed from listings.
	listings map[string]resource
	releases map[manifest.Package][]release
	refused  []manifest.Package
	problems []string
}

// New returns a Server. It does no work until a request comes.
func New(options Options) *Server {
	s := &Server{
		settings: options.Settings, upstream: &upstream{options.Settings, options.Transport, options.Cache},
		fileHosts: map[string]bool{}, tarballs: map[string]npmPackage{}, listings: map[string]resource{}, releases: map[manifest.Package][]release{},
	}
	s.gate = newGate(options.Scope, s.dependencies)
	return s
}

func (s *Server) dependencies(ctx context.Context, l lookup) ([]manifest.Need, error) {
	if !validName(l.Package) || l.Version != "" && !validVersion(l.Version) {
		return nil, nil
	}
	switch l.Registry {
	case manifest.NPM:
		return s.npmDependencies(ctx, l)
	case manifest.PyPI:
		return s.pypiDependencies(ctx, l)
	case manifest.Go:
		return s.goDependencies(ctx, l)
	case manifest.Crates:
		return s.crateDependencies(ctx, l)
	}
	return s.mavenDependencies(ctx, l)
}

// route serves the addresses that start with prefix.
type route struct {
	prefix string
	serve  func(x *exchange, rest string) error
}

func (s *Server) routes() []route {
	routes := []route{{"/go/", s.serveGo}, {"/maven/", s.serveMaven}, {"/corepack/", s.npmRegistry(s.settings.npm)}}
	for _, address := range s.settings.npmRegistries() {
		routes = append(routes, route{address, s.npmRegistry(address)})
	}
	for _, address := range s.settings.pypiIndexes() {
		routes = append(routes, route{address, s.pypiIndex(address)})
	}
	// Lock files name the public registries even where the user has a mirror, which then answers for them.
	return append(routes,
		route{publicNPM, s.npmRegistry(s.settings.npm)}, route{publicYarn, s.npmRegistry(s.settings.npm)},
		route{publicPyPI, s.redirectToDefaultIndex}, route{pypiAPI, s.servePyPIAPI}, route{pypiFiles, notFound},
		route{publicCrates, s.serveCrateIndex}, route{cratesFiles, s.serveCrate},
	)
}

func notFound(*exchange, string) error { return errNotFound }

// Serves reports whether the Server stands in for a HOST:PORT.
func (s *Server) Serves(host string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fileHosts[host] || slices.ContainsFunc(s.routes(), func(r route) bool {
		u, err := url.Parse(r.prefix)
		return err == nil && u.Host != "" && hostPort(u) == host
	})
}

func (s *Server) addFileHost(address string) {
	if u, err := url.Parse(address); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.fileHosts[strings.ToLower(hostPort(u))] = true
	}
}

// exchange is one request from a command, with its reply.
type exchange struct {
	*Server
	ctx context.Context
	w   http.ResponseWriter
	// address has no query. It starts with a slash if the command did not use the Server as a proxy.
	address string
	accept  string
}

// ServeHTTP takes a request with an absolute URL, or one for a path under /go/, /maven/ or /corepack/.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "The sandbox can only read from package registries.", http.StatusMethodNotAllowed)
		return
	}
	x := &exchange{Server: s, ctx: r.Context(), w: w, address: r.URL.Path, accept: r.Header.Get("Accept")}
	if r.URL.Host != "" {
		x.address = originOf(r.URL) + r.URL.Path
	}
	err := x.serve()
	var refusal *newPackageError
	switch {
	case err == nil || x.ctx.Err() != nil:
	case errors.As(err, &refusal):
		http.Error(w, err.Error(), http.StatusForbidden)
	case isNotFound(err):
		http.Error(w, "not found", http.StatusNotFound)
	default:
		s.addProblem(err.Error())
		http.Error(w, err.Error(), max(statusOf(err), http.StatusBadRequest))
	}
}

func (x *exchange) serve() error {
	if file, ok := parseDistribution(x.address); ok && !strings.HasPrefix(x.address, "/") {
		return x.serveDistribution(file)
	}
	x.mu.Lock()
	listed, isListed := x.tarballs[x.address]
	x.mu.Unlock()
	if isListed {
		return x.serveListedTarball(listed)
	}
	best := route{serve: notFound}
	for _, r := range x.routes() {
		if prefix := unescaped(r.prefix); len(prefix) > len(best.prefix) && strings.HasPrefix(x.address, prefix) {
			best = route{prefix, r.serve}
		}
	}
	return best.serve(x, x.address[len(best.prefix):])
}

func unescaped(address string) string {
	plain, err := url.PathUnescape(address)
	if err != nil {
		return address
	}
	return plain
}

type newPackageError struct{ manifest.Package }

func (e *newPackageError) Error() string {
	return fmt.Sprintf("%s is a new package, and has not been approved.", e.Name)
}

// admit fails unless the workspace may have the package.
func (x *exchange) admit(p manifest.Package) error {
	if !validName(p) {
		return errNotFound
	}
	allowed, err := x.gate.allows(x.ctx, p)
	if allowed || err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.refused) < maxRefused && !slices.Contains(x.refused, p) {
		x.refused = append(x.refused, p)
	}
	return &newPackageError{p}
}

func (s *Server) addProblem(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.problems) < maxProblems && !slices.Contains(s.problems, text) {
		s.problems = append(s.problems, text)
	}
}

// send streams a resource to the command.
func (x *exchange) send(r resource) error {
	c, err := x.upstream.open(x.ctx, r)
	if err != nil {
		return err
	}
	defer c.close()
	x.w.Header().Set("Content-Type", c.Type)
	if c.size >= 0 {
		x.w.Header().Set("Content-Length", strconv.FormatInt(c.size, 10))
	}
	if _, err := io.Copy(x.w, c); err != nil {
		panic(http.ErrAbortHandler) // The command must not take a cut file for a whole one.
	}
	return nil
}

// sendListing removes the credentials that some private registries write into the addresses that they list.
func (x *exchange) sendListing(text []byte, mediaType string) error {
	if len(x.settings.credentials) > 0 {
		text = userInfo.ReplaceAll(text, []byte("$1"))
	}
	x.w.Header().Set("Content-Type", mediaType)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	_, _ = x.w.Write(text) // The command has gone if this fails.
	return nil
}

// Report is what has gone wrong for commands.
type Report struct {
	// New lists, in order, the packages that were refused because no one has approved them.
	New []string
	// Problems are the failures of registries, in words for a person.
	Problems []string
}

// TakeReport returns what has happened since it was last called.
func (s *Server) TakeReport(ctx context.Context) Report {
	s.mu.Lock()
	refused, report := s.refused, Report{Problems: s.problems}
	s.refused, s.problems = nil, nil
	s.mu.Unlock()
	if len(refused) == 0 {
		return report
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// Most clients stop at the first refusal. Naming the manifests' other new packages spares a question for each.
	current, _ := s.gate.scope.Current(ctx)
	for _, need := range current {
		if need.Registry != refused[0].Registry || need.Locked || need.Optional || need.Elsewhere || !validName(need.Package) || len(refused) >= maxRefused {
			continue
		}
		if allowed, err := s.gate.allows(ctx, need.Package); !allowed && err == nil {
			refused = append(refused, need.Package)
		}
	}
	for _, p := range refused {
		isPrefix := func(other manifest.Package) bool {
			return p.Registry == manifest.Go && strings.HasPrefix(other.String(), p.String()+"/")
		}
		// One request may have been refused before another showed what depends on it.
		if allowed, _ := s.gate.allows(ctx, p); !allowed && !slices.ContainsFunc(refused, isPrefix) {
			report.New = append(report.New, p.String())
		}
	}
	if len(report.New) == 0 {
		report.Problems = append(report.Problems, "a package was refused before it was known to be a dependency, so run the command again")
	}
	slices.Sort(report.New)
	report.New = slices.Compact(report.New)
	return report
}
