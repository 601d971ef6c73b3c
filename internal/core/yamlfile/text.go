package yamlfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes bounds the size of a file, unless a Decoder has a limit of its own.
const MaxBytes = 1 << 20

// ReadFile reads no more of a file than Decode needs in order to refuse it as too large.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

// Text gives a file's text as UTF-8 with LF line ends, however an editor saved it.
func Text(raw []byte, limit int) (string, error) {
	if len(raw) > limit {
		return "", fmt.Errorf("is larger than %d MiB; check that it is the right file", limit>>20)
	}
	raw, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || !utf8.Valid(raw) || bytes.IndexByte(raw, 0) >= 0 {
		return "", errors.New("is not UTF-8 text; save it as UTF-8")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw)), nil
}

var reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}\n]*)?\}`)

// references hides each ${VAR} behind a plain word while the YAML is parsed. Values go in afterwards,
// so that no value can change the structure of the file.
type references struct {
	mark string
	// found holds each reference's text, name and ":-default".
	found [][]string
}

func (r *references) hide(text string) string {
	r.mark = "V" + rand.Text()
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		r.found = append(r.found, reference.FindStringSubmatch(match))
		return fmt.Sprint(r.mark, strconv.Itoa(len(r.found)-1), r.mark)
	})
}

// expand fills in a scalar's references. It names the variables that it read, and one that had no value.
func (r *references) expand(scalar string) (value string, read []string, unset string) {
	if r.mark == "" {
		return scalar, nil, ""
	}
	parts := strings.Split(scalar, r.mark)
	for i := 1; i < len(parts); i += 2 {
		index, _ := strconv.Atoi(parts[i])
		name, fallback := r.found[index][1], r.found[index][2]
		if name == "" {
			parts[i] = "${"
			continue
		}
		read = append(read, name)
		parts[i] = strings.ToValidUTF8(os.Getenv(name), "\uFFFD")
		switch {
		case parts[i] != "":
		case fallback != "":
			parts[i] = fallback[len(":-"):]
		default:
			unset = name
		}
	}
	return strings.Join(parts, ""), read, unset
}
