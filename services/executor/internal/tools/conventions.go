package tools

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/piharness/pi-harness/internal/files/secret"
)

const byteOrderMark = "\ufeff"

// utf16Of returns the encoding that a file's byte order mark names, or nil. The mark stays part of the text.
func utf16Of(start []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(start, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(start, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// sniffLength is how much of a file's start isBinary needs.
const sniffLength = 8000

// isBinary wants more than the one NUL that git does, since a source file can have a few in its strings.
func isBinary(start []byte) bool {
	if bytes.IndexByte(start, 0) < 0 {
		return false
	}
	controls := 0
	for _, c := range start {
		if c < '\t' {
			controls++
		}
	}
	return 100*controls > len(start)
}

// textFile is a file that is about to change, with the conventions that new text has to take.
type textFile struct {
	// text is the file's own bytes, unless it is in UTF-16.
	text  string
	utf16 encoding.Encoding
}

func decodeFile(content []byte) textFile {
	if utf16 := utf16Of(content); utf16 != nil {
		text, _ := utf16.NewDecoder().Bytes(content) // damage shows in the comparison
		if again, err := utf16.NewEncoder().Bytes(text); err == nil && bytes.Equal(again, content) {
			return textFile{string(text), utf16}
		}
	}
	return textFile{text: string(content)}
}

func (f textFile) encode(text string) ([]byte, error) {
	if f.utf16 == nil {
		return []byte(text), nil
	}
	return f.utf16.NewEncoder().Bytes([]byte(text))
}

var escapedByte = regexp.MustCompile(`\\x[89a-f][0-9a-f]`)

// restore undoes what showing the file did to text that a model has copied from it: masks, and \xNN for a byte.
func (f textFile) restore(text string) (_ string, err error) {
	text = secret.Unmask(text, f.text)
	if !strings.Contains(text, `\x`) || utf8.ValidString(f.text) {
		return text, nil
	}
	_, stray := f.nonASCII()
	meaning := map[string]string{}
	return escapedByte.ReplaceAllStringFunc(text, func(escape string) string {
		if meaning[escape] == "" {
			value, _ := strconv.ParseUint(escape[2:], 16, 8) // the pattern allows only digits
			meaning[escape] = escape
			if stray[byte(value)] > 0 {
				meaning[escape] = string([]byte{byte(value)})
				if strings.Contains(f.text, escape) {
					err = fmt.Errorf("it holds %s both as text and as a byte; edit only the text around it", escape)
				}
			}
		}
		return meaning[escape]
	}), err
}

// nonASCII counts the file's UTF-8 characters, and the bytes that are part of none.
func (f textFile) nonASCII() (characters map[rune]int, stray map[byte]int) {
	characters, stray = map[rune]int{}, map[byte]int{}
	for i, r := range f.text {
		if r == utf8.RuneError && !strings.HasPrefix(f.text[i:], "\ufffd") {
			stray[f.text[i]]++
		} else if r >= utf8.RuneSelf {
			characters[r]++
		}
	}
	return characters, stray
}

// checkEncoding refuses to put UTF-8 into a file in an older encoding. Which one it is cannot be told from its bytes.
func (f textFile) checkEncoding(after string) error {
	if utf8.ValidString(f.text) {
		return nil
	}
	characters, stray := f.nonASCII()
	// UTF-8 with a few damaged bytes is still UTF-8. Text in other encodings forms far fewer characters by chance.
	if total(characters) >= 2*total(stray) {
		return nil
	}
	if utf16Of([]byte(f.text[:min(2, len(f.text))])) != nil {
		return errors.New("it is damaged UTF-16; change it with bash")
	}
	added, _ := textFile{text: after}.nonASCII()
	for _, r := range after {
		if added[r] > 0 && characters[r] == 0 {
			return fmt.Errorf("it is not in UTF-8, so %q would be written in the wrong encoding; keep to ASCII, or use bash with iconv", r)
		}
	}
	return nil
}

func total[K comparable](counts map[K]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// withLineEnds gives text the file's line ends. Where those are mixed, a line that the file has keeps its own.
func (f textFile) withLineEnds(text string) string {
	crlf, lf := strings.Count(f.text, "\r\n"), strings.Count(f.text, "\n")
	usual := "\n"
	switch {
	case 2*crlf > lf:
		usual = "\r\n"
	case lf == 0 && strings.Count(f.text, "\r") > 1:
		usual = "\r"
	case lf == 0, crlf == 0 && !strings.Contains(text, "\r\n"):
		return text
	}
	own := map[string][]string{}
	if 0 < crlf && crlf < lf {
		for line := range strings.Lines(f.text) {
			if body, ending := splitLineEnd(line); ending != "" {
				own[body] = append(own[body], ending)
			}
		}
	}
	var converted strings.Builder
	for line := range strings.Lines(text) {
		body, ending := splitLineEnd(line)
		if ending != "" {
			ending = usual
			if len(own[body]) > 0 {
				ending, own[body] = own[body][0], own[body][1:]
			}
		}
		converted.WriteString(body + ending)
	}
	return converted.String()
}

func splitLineEnd(line string) (body, ending string) {
	body, ended := strings.CutSuffix(line, "\n")
	if ended {
		body = strings.TrimSuffix(body, "\r")
	}
	return body, line[len(body):]
}
