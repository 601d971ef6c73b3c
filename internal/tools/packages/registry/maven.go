package registry

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// maxParents ends a chain of POMs that are each other's parents.
const maxParents = 16

var (
	mavenMetadata = regexp.MustCompile(`^maven-metadata\.xml(\.(md5|sha\d+))?$`)
	// mavenSuffix is what follows the version in a file's name: a snapshot's time, a classifier and a type.
	mavenSuffix = regexp.MustCompile(`^(-\d{8}\.\d{6}-\d{1,6})?(-[\w.-]{1,40})?(\.\w{1,12}){1,3}$`)
)

// parseMavenPath takes GROUP/ARTIFACT/VERSION/FILE, or the metadata of an artifact or of a snapshot.
func parseMavenPath(rest string) (p manifest.Package, version string, ok bool) {
	parts := strings.Split(rest, "/")
	parts, file := parts[:len(parts)-1], parts[len(parts)-1]
	isMetadata := mavenMetadata.MatchString(file)
	if len(parts) > 2 && (!isMetadata || strings.HasSuffix(parts[len(parts)-1], "-SNAPSHOT")) {
		parts, version = parts[:len(parts)-1], parts[len(parts)-1]
	}
	if len(parts) < 2 || version != "" && !validVersion(version) {
		return p, "", false
	}
	artifact := parts[len(parts)-1]
	suffix, named := strings.CutPrefix(file, artifact+"-"+strings.TrimSuffix(version, "-SNAPSHOT"))
	p = manifest.Package{Registry: manifest.Maven, Name: strings.Join(parts[:len(parts)-1], ".") + ":" + artifact}
	return p, version, isMetadata || version != "" && named && mavenSuffix.MatchString(suffix)
}

// serveMaven takes the number of one of the user's repositories, and a path in it.
func (s *Server) serveMaven(x *exchange, rest string) error {
	number, rest, _ := strings.Cut(rest, "/")
	i, err := strconv.Atoi(number)
	p, version, ok := parseMavenPath(rest)
	if err != nil || i < 0 || i >= len(s.settings.maven) || !ok {
		return errNotFound
	}
	if err := x.admit(p); err != nil {
		return err
	}
	if version != "" {
		x.gate.fetched(p, version, "")
	}
	return x.send(resource{url: s.settings.maven[i].url + rest, immutable: isMavenRelease(version)})
}

func isMavenRelease(version string) bool {
	return version != "" && !strings.HasSuffix(version, "-SNAPSHOT")
}

func (s *Server) readPOM(ctx context.Context, need manifest.Need) (project manifest.Element, err error) {
	if !validName(need.Package) || !validVersion(need.Version) {
		return project, errNotFound
	}
	group, artifact, _ := strings.Cut(need.Name, ":")
	folder := strings.ReplaceAll(group, ".", "/") + "/" + artifact + "/" + need.Version + "/"
	err = errNotFound
	for _, repository := range s.settings.maven {
		version, released := need.Version, isMavenRelease(need.Version)
		if !released {
			text, _, _ := s.upstream.read(ctx, resource{url: repository.url + folder + "maven-metadata.xml"})
			snapshot := manifest.ParseXML(text).Child("versioning", "snapshot")
			if stamp := snapshot.Value("timestamp") + "-" + snapshot.Value("buildNumber"); validVersion(stamp) {
				version = strings.TrimSuffix(version, "SNAPSHOT") + stamp
			}
		}
		var text []byte
		text, _, err = s.upstream.read(ctx, resource{url: repository.url + folder + artifact + "-" + version + ".pom", immutable: released})
		if err == nil || !isFinal(err) {
			return manifest.ParseXML(text), err
		}
	}
	return project, err
}

func (s *Server) mavenDependencies(ctx context.Context, l lookup) ([]manifest.Need, error) {
	var chain manifest.POM
	for next, more := l.Need, true; more && len(chain) < maxParents; next, more = chain.Parent() {
		if parent, ok := s.parents.Load(next); ok {
			chain = append(chain, parent.(manifest.Element))
			continue
		}
		project, err := s.readPOM(ctx, next)
		if err != nil && (len(chain) == 0 || !isFinal(err)) {
			return nil, err
		}
		if len(chain) > 0 {
			s.parents.Store(next, project)
		}
		chain = append(chain, project)
	}
	needs := chain.Needs(l.Extras == manifest.Inherited)
	if !l.inUse && l.Extras == manifest.Inherited {
		// A parent's profiles and managed plugins are the project's own, even if Maven has that parent cached.
		for i := range needs {
			if needs[i].Optional {
				needs[i].Optional, needs[i].Version = false, ""
			}
		}
	}
	return needs, nil
}
