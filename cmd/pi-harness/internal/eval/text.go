package eval

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFile = 256 << 20

// readText returns a file as UTF-8 with LF line ends, however an editor saved it.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(text) > maxFile {
		return nil, errors.New("is larger than 256 MiB; split it")
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil || !utf8.Valid(text) {
		return nil, errors.New("is not UTF-8 text; save it as UTF-8")
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}

var unknownKey = regexp.MustCompile(`field (\S+) not found in type \S+`)

// decodeYAML refuses whatever it would otherwise lose: an unknown key, a second document, a leading "!".
func decodeYAML(text []byte, into any) error {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	if err := refuseTags(&document, strings.Split(string(text), "\n")); err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var mismatch *yaml.TypeError
	if err := decoder.Decode(into); errors.As(err, &mismatch) {
		return errors.New(unknownKey.ReplaceAllString(mismatch.Errors[0], "there is no key $1"))
	} else if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !errors.Is(decoder.Decode(&document), io.EOF) {
		return errors.New("holds a second YAML document; remove the --- line")
	}
	return nil
}

// refuseTags finds a command such as `! grep x`, whose "!" YAML drops, which would turn its verdict round.
func refuseTags(node *yaml.Node, lines []string) error {
	if node.Kind == yaml.ScalarNode && node.Line <= len(lines) && strings.Contains(lines[node.Line-1], "!") {
		if line := []rune(lines[node.Line-1]); node.Column <= len(line) && line[node.Column-1] == '!' {
			return fmt.Errorf("line %d: YAML would drop the leading !; put the value in quotes", node.Line)
		}
	}
	for _, child := range node.Content {
		if err := refuseTags(child, lines); err != nil {
			return err
		}
	}
	return nil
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
