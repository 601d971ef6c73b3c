package tool

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func sample(t testing.TB) *Tool[struct{}] {
	var registry Registry[struct{}]
	require.NoError(t, registry.Add(Tool[struct{}]{Name: "sample", Parameters: `{"type":"object","required":["path"],"properties":{
		"path":{"type":"string"},"limit":{"type":"number"},"all":{"type":"boolean"},
		"hosts":{"type":"array","items":{"type":"string"}},
		"edits":{"type":"array","items":{"type":"object","properties":{"n":{"type":"integer"}}}}}}`}))
	return registry.Lookup("sample")
}

func TestArgumentsAreCoercedWhereTheirMeaningIsPlain(t *testing.T) {
	tool := sample(t)
	for given, want := range map[string]string{
		`{"path":"a","limit":"12","all":"true"}`:     `{"all":true,"limit":12,"path":"a"}`,
		`{"path":7,"limit":null}`:                    `{"path":"7"}`,
		`{"path":"a","hosts":"x.test"}`:              `{"hosts":["x.test"],"path":"a"}`,
		`{"path":"a","edits":"[{\"n\":\"1\"}]"}`:     `{"edits":[{"n":1}],"path":"a"}`,
		`{"path":"a","edits":{"n":1}}`:               `{"edits":[{"n":1}],"path":"a"}`,
		`"{\"path\":\"<a>\"}"`:                       `{"path":"<a>"}`,
		`{"path":"a","limit":12345678901234567891} `: `{"limit":12345678901234567891,"path":"a"}`,
		`{"Path":"a","all":"True","other":null}`:     `{"all":true,"path":"a"}`,
		`{"path":"a","edits":["{\"n\":1}"]}`:         `{"edits":[{"n":1}],"path":"a"}`,
		"{\"path\":\"a\n\\\"\tb\"\n}":                `{"path":"a\n\"\tb"}`,
	} {
		args, err := tool.Parse(given)
		require.NoError(t, err, given)
		require.Equal(t, want, args.JSON())
	}
}

func TestBadArgumentsAreExplained(t *testing.T) {
	tool := sample(t)
	for given, want := range map[string]string{
		``:                                     "missing property 'path'",
		`{"path":null}`:                        "/path",
		`{"path":"a","limit":"ten"}`:           "/limit",
		`{"path":"a"`:                          "not valid JSON",
		`{"path":"a"}{"path":"b"}`:             "not valid JSON",
		`{"path":"a","force":true}`:            `sample has no argument "force"; it takes [all edits hosts limit path]`,
		`{"path":"a","PATH":"b"}`:              `no argument "PATH"`,
		`{"path":"a","edits":[{"n":1,"m":2}]}`: `sample.edits[0] has no argument "m"`,
		`[1]`:                                  "must be a JSON object",
	} {
		_, err := tool.Parse(given)
		require.ErrorContains(t, err, want, given)
	}
}

func TestOtherProgramsSchemasAreReadAsTheyAreMeant(t *testing.T) {
	const generated = `{"type":"object","$defs":{"P":{"type":"object","properties":{"n":{"type":"integer"}}}},
		"properties":{"p":{"anyOf":[{"$ref":"#/$defs/P"},{"type":"null"}]},"n":{"type":["integer","null"]}}}`
	const lookahead = `{"type":"object","properties":{"s":{"type":"string","pattern":"^(?!-)[a-z-]+$"}}}`
	for _, c := range []struct{ schema, given, want string }{
		{generated, `{"p":"{\"n\":\"1\"}","n":"2"}`, `{"n":2,"p":{"n":1}}`},
		{generated, `{"p":null,"n":null}`, `{"n":null,"p":null}`},
		{generated, `{"p":{"m":1}}`, `t.p has no argument "m"`},
		{lookahead, `{"s":"a-b"}`, `{"s":"a-b"}`},
		{lookahead, `{"s":"-b"}`, "does not match pattern"},
		{`{"type":"object"}`, `{"a":1}`, `{"a":1}`},
		{`{"type":"object","properties":{}}`, `{"a":1}`, `no argument "a"`},
		{`{"type":"object","properties":{"o":{"type":"object","properties":{}}}}`, `{"o":{"a":1}}`, `{"o":{"a":1}}`},
		{`{"type":"object","properties":{"b":{}},"additionalProperties":true}`, `{"B":1}`, `{"B":1}`},
		{`{"type":"object","properties":{"b":{}},"oneOf":[{"required":["a"]}]}`, `{"a":1}`, `{"a":1}`},
		{`{"type":"object","properties":{"n":{"type":"integer","required":true}}}`, `{"n":"1"}`, `{"n":1}`},
	} {
		var registry Registry[struct{}]
		require.NoError(t, registry.Add(Tool[struct{}]{Name: "t", Parameters: c.schema, ChecksItself: true}))
		args, err := registry.Lookup("t").Parse(c.given)
		if strings.HasPrefix(c.want, "{") {
			require.NoError(t, err, c)
			require.Equal(t, c.want, args.JSON())
		} else {
			require.ErrorContains(t, err, c.want, c)
		}
	}
}

func TestRegistryRefusesBadTools(t *testing.T) {
	var registry Registry[struct{}]
	require.NoError(t, registry.Add(Tool[struct{}]{Name: "a", Parameters: `{}`}))
	require.ErrorContains(t, registry.Add(Tool[struct{}]{Name: "a", Parameters: `{}`}), "taken")
	require.ErrorContains(t, registry.Add(Tool[struct{}]{Name: "a.b", Parameters: `{}`}), "a name is")
	require.ErrorContains(t, registry.Add(Tool[struct{}]{Name: "b", Parameters: `{"type":"text"}`}), "not a JSON Schema")
}

func TestCleanEscapesOnlyWhatCannotBeStored(t *testing.T) {
	require.Equal(t, "中\uFFFD"+`\xd6\xd0\x00`+"\r\n", Clean("中\uFFFD\xd6\xd0\x00\r\n"))
}

func TestTailKeepsTheEndInBoundedMemory(t *testing.T) {
	var tail Tail
	for i := range 200_000 {
		_, _ = fmt.Fprintln(&tail, i)
	}
	text, cut := tail.Text(Masker{})
	require.True(t, cut)
	require.True(t, strings.HasPrefix(text, "198000\n"))
	require.Equal(t, MaxLines, strings.Count(text, "\n"))
	require.Less(t, cap(tail.kept), 1<<20)
}

func TestATailCanBeReadWhileACommandWritesToIt(t *testing.T) {
	const lines = 1000
	var tail Tail
	var command sync.WaitGroup
	command.Go(func() {
		for range lines {
			_, _ = fmt.Fprintln(&tail, "x")
		}
	})
	for len(tail.Kept()) < 2*lines {
		text, cut := tail.Text(Masker{})
		require.False(t, cut, "all of %d bytes fit", len(text))
	}
	command.Wait()
	require.Equal(t, strings.Repeat("x\n", lines), tail.Kept())
}

func TestTheCutNeverShowsPartOfASecret(t *testing.T) {
	var tail Tail
	_, _ = tail.Write([]byte("hunter2-hunter2" + strings.Repeat("x", MaxBytes-7)))
	text, _ := tail.Text(NewMasker("hunter2-hunter2"))
	require.NotContains(t, text, "hunter2")
}

func FuzzOutputIsAlwaysStorable(f *testing.F) {
	f.Add("a\xff\x00中", 30000)
	f.Fuzz(func(t *testing.T, piece string, times int) {
		var tail Tail
		_, _ = tail.Write([]byte(strings.Repeat(Head(piece, 20), max(0, times%40000))))
		text, _ := tail.Text(Masker{})
		require.True(t, utf8.ValidString(text))
		require.NotContains(t, text, "\x00")
		require.LessOrEqual(t, len(text), MaxBytes)
	})
}

func FuzzParsedArgumentsAreStable(f *testing.F) {
	tool := sample(f)
	f.Add(`{"path":1,"edits":"{\"n\":\"2\"}","hosts":"[1]"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if args, err := tool.Parse(text); err == nil {
			again, err := tool.Parse(args.JSON())
			require.NoError(t, err)
			require.Equal(t, args.JSON(), again.JSON())
		}
	})
}
