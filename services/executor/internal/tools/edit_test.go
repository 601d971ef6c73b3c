package tools

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEditChangesOnlyWhatItIsAskedTo(t *testing.T) {
	for name, c := range map[string]struct {
		file  string
		edits []edit
		want  string
	}{
		"CRLF":                    {"a\r\nb\r\nc\r\n", []edit{{"a\nb", "a\nx\ny"}}, "a\r\nx\r\ny\r\nc\r\n"},
		"mixed endings":           {"a\r\nb\nc\r\nd", []edit{{"a\nb\nc\nd", "a\nb\nc\ne\nf"}}, "a\r\nb\nc\r\ne\r\nf"},
		"BOM, no final newline":   {"\ufeffa\nb", []edit{{"a", "x"}}, "\ufeffx\nb"},
		"GBK elsewhere":           {"// \xd6\xd0\xce\xc4\nx = 1\n", []edit{{"x = 1", "x = 2"}}, "// \xd6\xd0\xce\xc4\nx = 2\n"},
		"GBK beside a loose edit": {"\xd6\xd0\xce\xc4 “a”\n", []edit{{`"a"`, `"b"`}}, "\xd6\xd0\xce\xc4 “b”\n"},
		"full width on the line":  {"你好，“世界”！x=1；\n", []edit{{`"世界"!x=1`, `"世界"!x=2`}}, "你好，“世界”！x=2；\n"},
		"exact beats loose":       {"a-b a–b", []edit{{"a-b", "c"}}, "c a–b"},
		"trailing blanks":         {"a  \nb\t\nc", []edit{{"a\nb\nc", "a\nb\nd"}}, "a  \nb\t\nd"},
		"against the original":    {"a b", []edit{{"b", "a"}, {"a", "b"}}, "b a"},
		"insertion":               {"a\r\nb\r\n", []edit{{"a\n", "a\nn\n"}}, "a\r\nn\r\nb\r\n"},
		"deletion":                {"a\r\nb\r\nc", []edit{{"b\n", ""}}, "a\r\nc"},
		"combining accent":        {"cafe\u0301 1", []edit{{"caf\u00e9 1", "caf\u00e9 2"}}, "cafe\u0301 2"},
	} {
		got, _, err := applyEdits(c.file, c.edits, nil)
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
	}
}

func TestEditRefusesWhatIsNotExactlyOneChange(t *testing.T) {
	for want, edits := range map[string][]edit{
		"edits is empty":          nil,
		"oldText is empty":        {{"", "x"}},
		"edits[1].oldText is not": {{"b", "x"}, {"z", "x"}},
		"more than once":          {{"aa", "x"}},
		"overlap":                 {{"b c", "x c"}, {"c d", "c x"}},
		"change nothing":          {{"b", "b"}},
		"is not in the file":      {{"f", "x"}},
	} {
		_, _, err := applyEdits("aaa b c d \ufb01", edits, nil)
		require.ErrorContains(t, err, want)
	}
}

func FuzzEditAgreesWithAPlainReplacement(f *testing.F) {
	f.Add("a \r\nb“\xd6\u0301ﬁ", "a\nb\"", "a\nc")
	f.Add("one two\n", "two", "2\n")
	f.Fuzz(func(t *testing.T, file, old, replacement string) {
		got, _, err := applyEdits(file, []edit{{old, replacement}}, nil)
		if err == nil && strings.Contains(file, old) && !strings.Contains(file+replacement, "\r") {
			require.Equal(t, strings.Replace(file, old, replacement, 1), got)
		}
	})
}
