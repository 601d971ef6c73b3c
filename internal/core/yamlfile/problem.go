package yamlfile

import (
	"errors"
	"fmt"
	"strings"
)

// A problem is a mistake at one key. Its line is looked up from the path unless it is given.
type problem struct {
	path string
	line int
	text string
}

func (p *problem) Error() string { return strings.TrimSpace(p.path + " " + p.text) }

// Wrong describes a mistake at a key's path, such as "agents.coder.tools[0]".
func Wrong(path, format string, args ...any) error {
	return &problem{path: path, text: fmt.Sprintf(format, args...)}
}

// Locate puts the file's name before an error, and the line too if it comes from Decode or Wrong.
func (d *Decoder) Locate(name string, err error) error {
	if p, ok := errors.AsType[*problem](err); ok {
		line := p.line
		for path := p.path; line == 0 && path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
			line = d.Lines[path]
		}
		if line > 0 {
			return fmt.Errorf("%s line %d: %w", name, line, err)
		}
	}
	return fmt.Errorf("%s: %w", name, err)
}
