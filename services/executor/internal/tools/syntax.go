package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"path"
	"regexp"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/piharness/pi-harness/internal/tools/policy"
)

const (
	// A call that changes more files is a generator or a checkout, and not an author.
	maxFilesChecked = 20
	maxCheckedBytes = 1 << 20
)

var checkers = map[string]func(name string, text []byte) error{
	".go": checkGo, ".json": checkJSON, ".yaml": checkYAML, ".yml": checkYAML, ".sh": checkShell, ".bash": checkShell,
}

// BrokenFiles returns a sentence for each of the changed files that does not parse.
func BrokenFiles(files fs.FS, changed []string) []string {
	if len(changed) > maxFilesChecked {
		return nil
	}
	var notes []string
	for _, name := range changed {
		check := checkers[path.Ext(name)]
		if check == nil {
			continue
		}
		if info, err := fs.Lstat(files, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxCheckedBytes {
			continue
		}
		text, err := fs.ReadFile(files, name)
		// A script or a data file in another encoding is not broken, though these parsers would say so.
		if err != nil || !utf8.Valid(text) && path.Ext(name) != ".go" {
			continue
		}
		if err := check(name, bytes.TrimPrefix(text, []byte("\ufeff"))); err != nil {
			notes = append(notes, fmt.Sprintf("%s now has a syntax error: %.300s", name, err))
		}
	}
	return notes
}

func checkGo(_ string, text []byte) error {
	_, err := parser.ParseFile(token.NewFileSet(), "", text, parser.SkipObjectResolution)
	return err
}

// The programs that read these allow comments and trailing commas.
var relaxedJSON = regexp.MustCompile(`(^|/)(\.vscode/|\.devcontainer|[jt]sconfig[^/]*$|\.eslintrc)`)

func checkJSON(name string, text []byte) error {
	if relaxedJSON.MatchString(name) {
		return nil
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); errors.As(err, &syntax) {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n")), err)
	}
	return nil
}

var template = regexp.MustCompile(`(^|[^$])\{[{%]`)

func checkYAML(_ string, text []byte) error {
	if template.Match(text) {
		return nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(yaml.Node)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func checkShell(_ string, text []byte) error {
	if len(text) > policy.MaxScript {
		return nil
	}
	_, err := policy.ParseScript(string(text))
	return errors.Unwrap(err)
}
