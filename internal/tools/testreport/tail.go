package testreport

import (
	"bytes"
	"strings"
)

const tailSize = 8 << 10

// tail keeps the end of what is written to it.
type tail struct {
	data []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	if len(t.data) > 2*tailSize {
		t.data, t.cut = bytes.Clone(t.data[len(t.data)-tailSize:]), true
	}
	return len(p), nil
}

// String is valid UTF-8 with no NUL.
func (t *tail) String() string {
	data, prefix := t.data, ""
	if t.cut || len(data) > tailSize {
		data, prefix = data[len(data)-tailSize:], "[earlier output is cut]\n"
		// Half of a secret would get past redaction, so the word that was cut goes too.
		data = data[bytes.IndexAny(data[:tailSize/2], " \n")+1:]
	}
	return prefix + printable(string(data))
}

func printable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\x00", "\ufffd")
}
