package skill

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotText says that a file is binary.
var ErrNotText = errors.New("it is not text")

// ReadText returns up to limit bytes of a file as text with LF line ends, and whether that is all of it.
func ReadText(files fs.FS, name string, limit int64) (text string, whole bool, err error) {
	file, err := files.Open(name)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), limit+1))
	if err != nil {
		return "", false, err
	}
	text = lineEnds.Replace(string(content))
	if strings.Contains(text, "\x00") {
		return "", false, ErrNotText
	}
	return text, int64(len(content)) <= limit, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// FrontMatter holds the fields between the two lines of --- that open a Markdown file, by their names in lower case.
type FrontMatter map[string]any

var (
	frontMatter = regexp.MustCompile(`(?s)^\s*---[ \t]*\n(.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|$)`)
	fieldStart  = regexp.MustCompile(`(?m)^[A-Za-z][\w-]*[ \t]*:`)
	// YAML would take the rest of "Fix issue #12" for a comment.
	hashInProse = regexp.MustCompile(`^[ \t]*\pL\S* [^\n]*\S #\w`)
)

// SplitFrontMatter parts a file into its fields and its body. Other agents accept much that is not YAML, such as
// "description: Use when: asked" and "globs: *.ts", so each field is parsed alone, and is plain text if that fails.
func SplitFrontMatter(text string) (FrontMatter, string) {
	text = lineEnds.Replace(strings.TrimPrefix(text, "\ufeff"))
	match := frontMatter.FindStringSubmatch(text)
	if match == nil {
		return nil, strings.TrimSpace(text)
	}
	fields, block := FrontMatter{}, match[1]
	starts := fieldStart.FindAllStringIndex(block, -1)
	for i, start := range starts {
		end := len(block)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		name, written := strings.TrimSpace(block[start[0]:start[1]-1]), block[start[1]:end]
		var parsed map[string]any
		err := yaml.Unmarshal([]byte("value: "+written), &parsed)
		value := parsed["value"]
		if _, isMap := value.(map[string]any); err != nil || isMap || hashInProse.MatchString(written) {
			value = strings.TrimSpace(written)
		}
		fields[strings.ToLower(name)] = value
	}
	return fields, strings.TrimSpace(text[len(match[0]):])
}

// Text returns a field on one line, or "".
func (f FrontMatter) Text(name string) string {
	items, isList := f[name].([]any)
	if !isList && f[name] != nil {
		items = []any{f[name]}
	}
	var words []string
	for _, item := range items {
		words = append(words, strings.Fields(fmt.Sprint(item))...)
	}
	return strings.Join(words, " ")
}

// Bool reports whether a field says yes.
func (f FrontMatter) Bool(name string) bool {
	text := strings.ToLower(f.Text(name))
	return text == "true" || text == "yes"
}

var listedGlob = regexp.MustCompile(`(?:\{[^{}]*\}|[^,\n])+`)

// Globs returns a field that is a list of globs, or several parted by commas.
func (f FrontMatter) Globs(name string) (globs []string) {
	items, isList := f[name].([]any)
	if text, isText := f[name].(string); !isList && isText {
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			text = text[1 : len(text)-1]
		}
		items = []any{text}
	}
	for _, item := range items {
		for _, glob := range listedGlob.FindAllString(fmt.Sprint(item), -1) {
			glob = strings.Trim(strings.TrimPrefix(strings.TrimSpace(glob), "- "), `"' `)
			if glob != "" {
				globs = append(globs, glob)
			}
		}
	}
	return globs
}
