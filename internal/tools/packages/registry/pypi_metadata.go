package registry

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"deps.dev/util/semver"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// maxMetadata bounds what is read of one file in a distribution.
const maxMetadata = 4 << 20

func (s *Server) pypiDependencies(ctx context.Context, l lookup) ([]manifest.Need, error) {
	files, err := s.distributions(ctx, l.Package, s.settings.pypiIndexes(), func(d distribution) bool {
		return d.name == l.file || l.file == "" && (l.Version == "" || d.version == l.Version)
	})
	if err != nil {
		return nil, err
	}
	var releases []release
	for i, file := range files {
		if i == 0 || file.version != files[i-1].version {
			releases = append(releases, release{version: file.version})
		}
	}
	if fit := fitting(semver.PyPI, newestFirst(semver.PyPI, releases), l.Need); len(fit) > 0 {
		files = slices.DeleteFunc(files, func(d distribution) bool { return d.version != fit[0].version })
	}
	file := files[len(files)-1]
	if i := slices.IndexFunc(files, distribution.isWheel); i >= 0 {
		file = files[i]
	}
	if file.isWheel() && file.hasMetadata {
		if text, _, err := s.upstream.read(ctx, file.metadata()); !isNotFound(err) {
			return requiredBy(text, l.Extras), err
		}
	}
	var needs []manifest.Need
	err = s.readDistribution(ctx, file, func(name string, content io.Reader) {
		folder, base := path.Split(name)
		read := func() []byte {
			text, _ := io.ReadAll(io.LimitReader(content, maxMetadata))
			return text
		}
		var declared []manifest.Need
		switch atTop := strings.Count(name, "/") == 1; {
		case atTop && (base == "PKG-INFO" || base == "METADATA" && strings.HasSuffix(folder, ".dist-info/")):
			needs = append(needs, requiredBy(read(), l.Extras)...)
		case file.isWheel():
		case atTop && slices.Contains([]string{"pyproject.toml", "setup.py", "setup.cfg"}, base):
			declared = manifest.Parse(base, read())
		case strings.HasSuffix(name, ".egg-info/requires.txt"):
			declared = manifest.ParseRequirements(read())
		}
		// A source distribution's build needs some of these, and only running it would tell which.
		for _, need := range declared {
			need.Optional = true
			needs = append(needs, need)
		}
	})
	return needs, err
}

var extraMarker = regexp.MustCompile(`extra\s*==\s*["']([^"']+)["']`)

// requiredBy reads core metadata. It takes the dependencies for every platform, and for the extras that are wanted.
func requiredBy(metadata []byte, extras string) (needs []manifest.Need) {
	headers, _, _ := strings.Cut(string(manifest.PlainText(metadata)), "\n\n")
	for line := range strings.Lines(headers) {
		text, isRequirement := strings.CutPrefix(line, "Requires-Dist:")
		need, ok := manifest.ParseRequirement(text)
		if !isRequirement || !ok {
			continue
		}
		conditions := extraMarker.FindAllStringSubmatch(need.Marker, -1)
		if len(conditions) == 0 || slices.ContainsFunc(conditions, func(match []string) bool {
			return slices.Contains(strings.Split(extras, ","), manifest.PythonName(match[1]))
		}) {
			needs = append(needs, need)
		}
	}
	return needs
}

// readDistribution visits each file in an archive. One that cannot be unpacked has none.
func (s *Server) readDistribution(ctx context.Context, file distribution, visit func(name string, content io.Reader)) error {
	download, err := s.upstream.open(ctx, resource{url: file.url, immutable: true})
	if err != nil {
		return err
	}
	defer download.close()
	if strings.HasSuffix(file.name, ".tar.gz") {
		if unzipped, err := gzip.NewReader(download); err == nil {
			archive := tar.NewReader(unzipped)
			for header, err := archive.Next(); err == nil; header, err = archive.Next() {
				visit(header.Name, archive)
			}
		}
		_, err = io.Copy(io.Discard, download)
		return err
	}
	// A zip file is read from its end, and a wheel may be too large for memory.
	copied, err := s.upstream.cache.createTemp()
	if err != nil {
		return err
	}
	defer func() { _ = copied.Close() }()
	size, err := io.Copy(copied, download)
	if err := errors.Join(err, os.Remove(copied.Name())); err != nil {
		return err
	}
	archive, err := zip.NewReader(copied, size)
	if err != nil {
		return nil
	}
	for _, entry := range archive.File {
		if content, err := entry.Open(); err == nil {
			visit(entry.Name, content)
			_ = content.Close()
		}
	}
	return nil
}
