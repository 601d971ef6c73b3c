package terminal

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"github.com/stretchr/testify/require"
)

const hostile = "a\x1b]0;title\x07\x1b[2J\r\u009b1m\u202egpj.exe\x00\x7f\xff"

func TestActiveCharactersShowAsEscapes(t *testing.T) {
	require.Equal(t, `a\x1b]0;title\x07\x1b[2J\r\u009b1m\u202egpj.exe\x00\x7f\xff`, Line(hostile))
	require.Equal(t, `one\n\ttwo`, Line("one\n\ttwo"))
	require.Equal(t, "one\n\ttwo\\rthree", Block("one\r\n\ttwo\rthree"))
	require.Equal(t, "héllo 世界 שלום 👩‍💻", Line("héllo 世界 שלום 👩‍💻"))
}

func TestEveryWayOfPrintingIsSafe(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out)
	p.Printf("%s %s %s %s\n", hostile, Red.Of(hostile), errors.New(hostile), []string{hostile})
	p.Block("  ", Green.Of(hostile+"\n"+hostile))
	p.Table("", [][]Span{Row(Bold, hostile, hostile)})
	p.Status(hostile)
	require.Equal(t, 8, strings.Count(out.String(), "title"))
	require.Equal(t, Block(out.String()), out.String())
}

func TestColumnsAlignWithWideCharacters(t *testing.T) {
	var out strings.Builder
	NewPrinter(nil).Into(&out, 24).Table("", [][]Span{Row(Plain, "世界", "a"), Row(Plain, "abc", strings.Repeat("界", 20))})
	require.Equal(t, "世界  a\nabc   界界界界界界界界…\n", out.String())
}

func FuzzTextStaysText(f *testing.F) {
	f.Add(hostile, 10)
	f.Add("ae\u0301 1\ufe0f\u20e3 \u0600ab 🇩🇪🇫🇷x", 7)
	f.Add("世界👩‍💻é\u2028", 3)
	f.Fuzz(func(t *testing.T, text string, width int) {
		width = int(uint(width) % 200)
		brief := Brief(text, width)
		require.LessOrEqual(t, Width(brief), width)
		require.Equal(t, uniseg.StringWidth(Line(text)), Width(Line(text)))
		for _, safe := range []string{Line(text), brief} {
			require.True(t, utf8.ValidString(safe))
			require.False(t, strings.ContainsFunc(safe, isActive))
		}

		encoded, err := json.Marshal(text)
		require.NoError(t, err)
		var before, after string
		require.NoError(t, json.Unmarshal(encoded, &before))
		require.NoError(t, json.Unmarshal(JSON(encoded), &after))
		require.Equal(t, before, after)
		require.False(t, strings.ContainsFunc(string(JSON(encoded)), isActive))
	})
}
