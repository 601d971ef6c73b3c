package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

const (
	pypiJSON = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.2, text/html; q=0.01"
	pypiHTML = "text/html"
	// pypiAPI is where Poetry reads a release's description.
	pypiAPI = "https://pypi.org/pypi/"
)

// distribution is a file of a Python release.
type distribution struct {
	project       manifest.Package
	version, name string
	// These come from an index's listing.
	url, sha256 string
	hasMetadata bool
}

func (d distribution) isWheel() bool { return strings.HasSuffix(d.name, ".whl") }

var distributionName = regexp.MustCompile(`^(?:([^-]+)-([^-]+)-.+\.whl|(.+)-(\d[^-]*)\.(?:tar\.gz|tar\.bz2|zip))$`)

func pythonProject(name string) manifest.Package {
	return manifest.Package{Registry: manifest.PyPI, Name: manifest.PythonName(name)}
}

func parseDistribution(address string) (distribution, bool) {
	name := strings.TrimSuffix(path.Base(address), ".metadata")
	match := distributionName.FindStringSubmatch(name)
	if match == nil {
		return distribution{}, false
	}
	return distribution{project: pythonProject(match[1] + match[3]), version: match[2] + match[4], name: name}, true
}

func (s *Server) pypiIndex(index string) func(*exchange, string) error {
	return func(x *exchange, rest string) error {
		project := pythonProject(strings.TrimSuffix(rest, "/"))
		if err := x.admit(project); err != nil {
			return err
		}
		listing := resource{url: index + project.Name + "/", accept: pypiHTML}
		if strings.Contains(x.accept, "+json") {
			listing.accept = pypiJSON
		}
		text, mediaType, err := x.upstream.read(x.ctx, listing)
		if err != nil {
			return err
		}
		for _, file := range parsePyPIListing(listing.url, text) {
			x.addFileHost(file.url)
		}
		return x.sendListing(text, mediaType)
	}
}

// redirectToDefaultIndex makes the client resolve a mirror's relative links against the mirror.
func (s *Server) redirectToDefaultIndex(x *exchange, rest string) error {
	project := pythonProject(strings.TrimSuffix(rest, "/"))
	if !validName(project) {
		return errNotFound
	}
	x.w.Header().Set("Location", s.settings.pip[0]+project.Name+"/")
	x.w.WriteHeader(http.StatusFound)
	return nil
}

func (s *Server) servePyPIAPI(x *exchange, rest string) error {
	name, version, _ := strings.Cut(strings.TrimSuffix(rest, "/json"), "/")
	project := pythonProject(name)
	if !validVersion(version) {
		return errNotFound
	}
	if err := x.admit(project); err != nil {
		return err
	}
	x.gate.fetched(project, version, "")
	if root, isStandard := strings.CutSuffix(s.settings.pip[0], "simple/"); isStandard {
		text, mediaType, err := x.upstream.read(x.ctx, resource{url: root + path.Join("pypi", project.Name, version, "json")})
		if err == nil {
			return x.sendListing(text, mediaType)
		}
	}
	return x.describeRelease(project, version)
}

// describeRelease answers for a mirror that has only the simple API. Poetry then reads the dependencies from the files.
func (x *exchange) describeRelease(project manifest.Package, version string) error {
	files, err := x.distributions(x.ctx, project, x.settings.pip[:1], func(d distribution) bool { return d.version == version })
	if err != nil {
		return err
	}
	var urls []any
	for _, file := range files {
		kind := map[bool]string{true: "bdist_wheel", false: "sdist"}[file.isWheel()]
		urls = append(urls, map[string]any{"filename": file.name, "url": file.url, "packagetype": kind, "digests": map[string]string{"sha256": file.sha256}})
	}
	info := map[string]any{"name": project.Name, "version": version, "summary": "", "requires_dist": nil, "requires_python": nil}
	text, err := json.Marshal(map[string]any{"info": info, "urls": urls})
	if err != nil {
		return err
	}
	return x.sendListing(text, "application/json")
}

// parsePyPIListing reads either form of the simple API.
func parsePyPIListing(address string, text []byte) (files []distribution) {
	base, err := url.Parse(address)
	if err != nil {
		return nil
	}
	add := func(link, sha256 string, hasMetadata bool) {
		u, err := base.Parse(link)
		if err != nil {
			return
		}
		if file, ok := parseDistribution(u.Path); ok {
			file.sha256, u.Fragment = cmp.Or(sha256, strings.TrimPrefix(u.Fragment, "sha256=")), ""
			file.url, file.hasMetadata = u.String(), hasMetadata
			files = append(files, file)
		}
	}
	var listing struct {
		Files []struct {
			URL      string
			Hashes   struct{ SHA256 string }
			Metadata any `json:"core-metadata"`
		}
	}
	if json.Unmarshal(text, &listing) == nil {
		for _, file := range listing.Files {
			add(file.URL, file.Hashes.SHA256, file.Metadata != nil && file.Metadata != false)
		}
		return files
	}
	tokens := html.NewTokenizer(bytes.NewReader(text))
	for tokens.Next() != html.ErrorToken {
		attributes := map[string]string{}
		for _, attribute := range tokens.Token().Attr {
			attributes[attribute.Key] = attribute.Val
		}
		add(attributes["href"], "", attributes["data-core-metadata"]+attributes["data-dist-info-metadata"] != "")
	}
	return files
}

// distributions lists a project's files in the first index where wanted accepts any.
func (s *Server) distributions(ctx context.Context, project manifest.Package, indexes []string, wanted func(distribution) bool) ([]distribution, error) {
	var failure error = errNotFound
	for _, index := range indexes {
		listing := resource{url: index + project.Name + "/", accept: pypiJSON}
		text, _, err := s.upstream.read(ctx, listing)
		if err != nil && !isNotFound(err) {
			failure = err
		}
		if files := slices.DeleteFunc(parsePyPIListing(listing.url, text), func(d distribution) bool { return !wanted(d) }); len(files) > 0 {
			return files, nil
		}
	}
	return nil, failure
}

// serveDistribution goes by the file's name alone, and fetches it from where the index says that it is.
func (x *exchange) serveDistribution(asked distribution) error {
	if err := x.admit(asked.project); err != nil {
		return err
	}
	// An index on the host that was asked comes first, so that the others do not hear of a private project.
	var near, far []string
	for _, index := range x.settings.pypiIndexes() {
		if origin(index) == origin(x.address) {
			near = append(near, index)
		} else {
			far = append(far, index)
		}
	}
	files, err := x.distributions(x.ctx, asked.project, append(near, far...), func(d distribution) bool { return d.name == asked.name })
	if err != nil {
		return err
	}
	x.gate.fetched(asked.project, asked.version, asked.name)
	if strings.HasSuffix(x.address, ".metadata") {
		return x.send(files[0].metadata())
	}
	return x.send(resource{url: files[0].url, immutable: true})
}

func (d distribution) metadata() resource {
	file, query, hasQuery := strings.Cut(d.url, "?")
	file += ".metadata"
	if hasQuery {
		file += "?" + query
	}
	return resource{url: file, immutable: true}
}
