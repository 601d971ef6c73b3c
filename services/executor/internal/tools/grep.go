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
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	maxLineCharacters = 500
	maxContext        = 100
	// A longer line is searched in pieces, and a match across two of them is missed.
	maxSearchedLine = 1 << 20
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
		start, info, err := env.locate(args)
		if err != nil {
			return failed("search", args, err)
		}
		wanted, err := compileGlob(args.String("glob"))
		if err != nil {
			return tool.Errorf("%v.", err), nil
		}
		s := search{
			files: env.Workspace.FS(), masker: env.Masker, reader: bufio.NewReaderSize(nil, maxSearchedLine),
			context: min(max(0, args.Int("context", 0)), maxContext), limit: max(1, args.Int("limit", 100)),
		}
		if s.matches, err = compilePattern(args); err != nil {
			return tool.Errorf("%v. Set literal to search for plain text.", err), nil
		}
		if info.IsDir() {
			for name, entry := range walk(ctx, s.files, start, env.Workspace.Layers()) {
				if entry.Type().IsRegular() && wanted(name) {
					_ = s.file(ctx, name) // one unreadable file does not spoil a search of many
				}
				if s.done() {
					break
				}
			}
		} else if err := s.file(ctx, start); err != nil {
			return failed("search", args, err)
		}
		return s.list.result("No matches found.", "matches", s.stoppedAt)
	},
}

func compilePattern(args tool.Args) (func(line []byte) bool, error) {
	pattern := args.String("pattern")
	if args.Bool("literal") {
		pattern = regexp.QuoteMeta(pattern)
	}
	if args.Bool("ignoreCase") {
		pattern = "(?i)" + pattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	// Looking first for text that every match contains is many times faster than the regexp engine.
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	parts := []*syntax.Regexp{parsed}
	if parsed.Op == syntax.OpConcat {
		parts = parsed.Sub
	}
	var needle []byte
	folded := false
	for _, part := range parts {
		text, fold := string(part.Rune), part.Flags&syntax.FoldCase != 0
		isASCII := len(text) == len(part.Rune)
		if part.Op == syntax.OpLiteral && len(text) > len(needle) && (isASCII || !fold) && !strings.ContainsRune(text, utf8.RuneError) {
			needle, folded = []byte(text), fold
		}
	}
	if !folded {
		return func(line []byte) bool { return bytes.Contains(line, needle) && re.Match(line) }, nil
	}
	needle = bytes.ToLower(needle)
	var lower []byte
	return func(line []byte) bool {
		lower = append(lower[:0], line...)
		for i, c := range lower {
			if c >= utf8.RuneSelf {
				return re.Match(line)
			} else if 'A' <= c && c <= 'Z' {
				lower[i] += 'a' - 'A'
			}
		}
		return bytes.Contains(lower, needle) && re.Match(line)
	}, nil
}

type search struct {
	files          fs.FS
	masker         tool.Masker
	reader         *bufio.Reader
	matches        func(line []byte) bool
	context, limit int

	list             listing
	found, stoppedAt int
}

func (s *search) done() bool { return s.stoppedAt > 0 || s.list.full }

func (s *search) file(ctx context.Context, name string) error {
	file, err := s.files.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	s.reader.Reset(file)
	start, _ := s.reader.Peek(8000) // an error here comes back with the next read
	if bytes.IndexByte(start, 0) >= 0 {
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
			if s.found++; s.found > s.limit {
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

// nextLine returns the start of the next line, valid until the one after, and whether the line matches.
func (s *search) nextLine() (start []byte, matched bool, err error) {
	// Enough for what is shown, and for a secret that the cut would otherwise split.
	const kept = 8 << 10
	for first := true; ; first = false {
		piece, err := s.reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) && (!errors.Is(err, io.EOF) || first && len(piece) == 0) {
			return nil, false, err
		}
		piece = bytes.TrimSuffix(bytes.TrimSuffix(piece, []byte("\n")), []byte("\r"))
		matched = matched || s.matches(piece)
		if first {
			start = piece[:min(len(piece), kept)]
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return start, matched, nil
		}
		start = bytes.Clone(start)
	}
}

func (s *search) show(name string, mark byte, number int, line []byte) {
	text := tool.Clean(s.masker.Mask(string(line)))
	if utf8.RuneCountInString(text) > maxLineCharacters {
		text = string([]rune(text)[:maxLineCharacters]) + "... [cut]"
	}
	s.list.add(fmt.Sprintf("%s%c%d%c %s", name, mark, number, mark, text))
}
