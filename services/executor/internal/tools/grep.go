package tools

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const (
	maxLineCharacters = 500
	maxContext        = 100
	// A longer line is searched in pieces.
	maxSearchedLine = 1 << 20
	// How much of a line is kept on each side of a match, and searched again with its next piece: enough for what is
	// shown, and for a secret that the cut would otherwise split.
	lineMargin = 8 << 10
)

var grepTool = Tool{
	Name: "grep",
	Description: "Search files for a regular expression (RE2), leaving out binary files and what .gitignore does. Returns " +
		"path:line: text, with lines cut at 500 characters, and stops at 100 matches or 50 KB.",
	Parameters: `{"type":"object","properties":{` +
		`"pattern":{"type":"string","description":"What to search for"},` +
		`"path":{"type":"string","description":"The file or folder to search; the default is the workspace"},` +
		`"glob":{"type":"string","description":"Search only files that match, such as *.go"},` +
		`"ignoreCase":{"type":"boolean","description":"Match either case"},` +
		`"literal":{"type":"boolean","description":"Take the pattern as plain text"},` +
		`"context":{"type":"number","description":"Lines to show before and after each match"},` +
		`"limit":{"type":"number","description":"The most matches; the default is 100"}},"required":["pattern"]}`,
	Effect: tool.Read,
	Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
		s := search{
			masker: env.Masker, reader: bufio.NewReaderSize(nil, maxSearchedLine),
			context: min(max(0, args.Int("context", 0)), maxContext), limit: max(1, args.Int("limit", 100)),
		}
		var err error
		s.wanted, err = env.compileGlob(args.String("glob"))
		if err != nil {
			return tool.Errorf("%v.", err), nil
		}
		s.pattern, err = compilePattern(args.String("pattern"), args.Bool("literal"), args.Bool("ignoreCase"))
		if err != nil {
			return tool.Errorf("%v. Set literal to search for plain text.", err), nil
		}
		files := env.newWalker(ctx)
		start, _, err := env.locate(args)
		if errors.Is(err, workspace.ErrOutside) || strings.HasPrefix(start, tempVariable) {
			var temp *workspace.TempFiles
			temp, start, err = env.Workspace.InTemp(args.String("path"))
			if err == nil {
				defer temp.Close()
				files.files, s.prefix = temp, temp.Path+"/"
			}
		}
		if err == nil {
			err = s.run(ctx, files, start)
		}
		if err != nil {
			return env.missed(ctx, "search", args, err)
		}
		var why []string
		if s.found == 0 {
			why = append(s.explainNoMatch(ctx, args), files.passedOver(s.wanted)...)
		}
		return s.list.result(tool.WithNotes("No matches found.", why...), "matches", s.stoppedAt)
	},
}

type search struct {
	files fs.FS
	// prefix goes before each name in the result.
	prefix         string
	masker         tool.Masker
	reader         *bufio.Reader
	wanted         func(name string) bool
	pattern        *matcher
	context, limit int

	list             listing
	found, stoppedAt int
	// searched names the files that were searched, and scanned is their size.
	searched []string
	scanned  int
}

func (s *search) run(ctx context.Context, files *walker, start string) error {
	s.files = files.files
	info, err := fs.Stat(s.files, start)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		s.searched = []string{start}
		return s.file(ctx, start)
	}
	for name, entry := range files.walk(start) {
		if entry.Type().IsRegular() && s.wanted(name) {
			s.searched = append(s.searched, name)
			// One unreadable file does not spoil a search of many.
			if err := s.file(ctx, name); workspace.IsHostError(err) {
				return err
			}
		}
		if s.done() {
			break
		}
	}
	return nil
}

// explainNoMatch tries what the model may have meant: plain text, grep's older syntax, or either case.
func (s *search) explainNoMatch(ctx context.Context, args tool.Args) []string {
	const mostSearchedAgain = 16 << 20
	pattern, literal := args.String("pattern"), args.Bool("literal")
	if len(s.searched) == 0 && args.String("glob") != "" {
		return []string{"No file matches the glob."}
	}
	hasSyntax := regexp.QuoteMeta(pattern) != pattern
	for _, try := range []struct {
		applies             bool
		advice, pattern     string
		literal, ignoreCase bool
	}{
		{hasSyntax, fmt.Sprintf("With literal=%t", !literal), pattern, !literal, args.Bool("ignoreCase")},
		{!literal && strings.Contains(pattern, `\|`), `With | in place of \|`, strings.ReplaceAll(pattern, `\|`, "|"), false, args.Bool("ignoreCase")},
		{!args.Bool("ignoreCase"), "With ignoreCase", pattern, literal, true},
	} {
		if !try.applies || s.scanned > mostSearchedAgain {
			continue
		}
		other, err := compilePattern(try.pattern, try.literal, try.ignoreCase)
		if err != nil {
			continue
		}
		again := search{files: s.files, prefix: s.prefix, masker: s.masker, reader: s.reader, pattern: other, limit: 1}
		for _, name := range s.searched {
			_ = again.file(ctx, name)
			if again.found > 0 {
				return []string{try.advice + " it matches, first at " + strings.TrimSpace(string(again.list.text))}
			}
		}
	}
	if strings.Contains(pattern, "\n") || !literal && strings.Contains(pattern, `\n`) {
		return []string{"A match cannot span lines."}
	}
	return nil
}

func (s *search) done() bool { return s.stoppedAt > 0 || s.list.full }

func (s *search) file(ctx context.Context, name string) error {
	file, err := s.files.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	s.reader.Reset(file)
	start, _ := s.reader.Peek(sniffLength) // an error here comes back with the next read
	if utf16 := utf16Of(start); utf16 != nil {
		s.reader.Reset(utf16.NewDecoder().Reader(io.MultiReader(bytes.NewReader(takeBuffered(s.reader)), file)))
		start, _ = s.reader.Peek(sniffLength)
	}
	if isBinary(start) {
		return errors.New("it is a binary file")
	}
	if bytes.HasPrefix(start, []byte("\ufeff")) {
		_, _ = s.reader.Discard(len("\ufeff"))
	}
	recent := make([][]byte, s.context)
	shown, showUntil := 0, 0
	for number := 1; !s.done() && (number%1024 != 0 || ctx.Err() == nil); number++ {
		line, matched, err := s.nextLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if matched {
			s.found++
			if s.found > s.limit {
				s.stoppedAt = s.limit
				return nil
			}
			for earlier := max(shown+1, number-s.context); earlier < number; earlier++ {
				s.show(name, '-', earlier, recent[earlier%s.context])
			}
			s.show(name, ':', number, line)
			shown, showUntil = number, number+s.context
		} else if number <= showUntil {
			s.show(name, '-', number, line)
			shown = number
		} else if s.context > 0 {
			recent[number%s.context] = append(recent[number%s.context][:0], line...)
		}
	}
	return nil
}

func takeBuffered(reader *bufio.Reader) []byte {
	buffered, _ := reader.Peek(reader.Buffered())
	return bytes.Clone(buffered)
}

// nextLine returns the next line, valid until the one after, and whether it matches. Of a long line it returns the part
// around the first match, or else the start.
func (s *search) nextLine() (line []byte, matched bool, err error) {
	var carried []byte
	for first := true; ; first = false {
		piece, err := s.reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) && (!errors.Is(err, io.EOF) || first && len(piece) == 0) {
			return nil, false, err
		}
		s.scanned += len(piece)
		piece = bytes.TrimSuffix(bytes.TrimSuffix(piece, []byte("\n")), []byte("\r"))
		if first {
			line = piece[:min(len(piece), lineMargin)]
		} else {
			piece = append(carried, piece...)
		}
		if !matched && s.pattern.matches(piece) {
			matched, line = true, piece
			if len(piece) > lineMargin {
				at := s.pattern.FindIndex(piece)[0]
				line = piece[max(0, at-lineMargin):min(len(piece), at+lineMargin)]
			}
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, matched, nil
		}
		line, carried = bytes.Clone(line), bytes.Clone(piece[len(piece)-lineMargin:])
	}
}

func (s *search) show(name string, mark byte, number int, line []byte) {
	text := tool.Clean(s.masker.Mask(string(line)))
	if characters := []rune(text); len(characters) > maxLineCharacters {
		start := 0
		if at := s.pattern.FindStringIndex(text); at != nil && utf8.RuneCountInString(text[:at[1]]) > maxLineCharacters {
			start = max(0, utf8.RuneCountInString(text[:at[0]])-maxLineCharacters/5)
		}
		end := min(len(characters), start+maxLineCharacters)
		text = string(characters[start:end])
		if start > 0 {
			text = "[cut] ..." + text
		}
		if end < len(characters) {
			text += "... [cut]"
		}
	}
	s.list.add(fmt.Sprintf("%s%s%c%d%c %s", s.prefix, name, mark, number, mark, text))
}
