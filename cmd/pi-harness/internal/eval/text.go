package eval

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
)

const maxFile = 256 << 20

// readText leaves the file's name out of its errors.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	raw, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	text, err := yamlfile.Text(raw, maxFile)
	return []byte(text), err
}

func decodeYAML(text []byte, into any) error {
	return (&yamlfile.Decoder{Limit: maxFile}).Decode(text, into)
}

var notInName = regexp.MustCompile(`[^\pL\pM\pN._-]+`)

// baseName makes a name of a file's.
func baseName(path string) string {
	return strings.Trim(notInName.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "-"), "._-")
}

// resolve makes relative paths start from dir.
func resolve(dir string, paths ...*string) {
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
}
