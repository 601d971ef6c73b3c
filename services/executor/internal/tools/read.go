package tools

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/piharness/pi-harness/internal/tools/skill"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// A larger file is read only as far as the lines asked for, so its length in lines and its hash go unreported.
const maxScanned = 16 << 20

// Each byte of a binary file costs about two tokens.
const maxBinaryShown = 1 << 10

// A path that starts so is in the commands' temporary folder, which read and grep can see.
const tempVariable = "$TMPDIR"

// The buffer is longer than any line that can be shown.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 64<<10) }}

func readTool(skills string) Tool {
	return Tool{
		Name: "read",
		Description: "Read a text file or look at an image (png, jpeg, gif, webp, bmp). Text stops after 2000 lines or 50 KB; " +
			"use offset and limit to go on. Bytes that are not UTF-8 appear as \\xNN.",
		Parameters: `{"type":"object","properties":{` +
			`"path":{"type":"string","description":"The file, relative to the workspace or absolute"},` +
			`"offset":{"type":"number","description":"The first line to read, counting from 1"},` +
			`"limit":{"type":"number","description":"The most lines to read"}},"required":["path"]}`,
		Effect: tool.Read,
		Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
			result, err := env.read(ctx, skills, args)
			if err != nil {
				return env.missed(ctx, "read", args, err)
			}
			return result, nil
		},
	}
}

func (e *Env) read(ctx context.Context, skills string, args tool.Args) (tool.Result, error) {
	given := args.String("path")
	if name, ok := strings.CutPrefix(given, skill.OperatorPath); ok && skills != "" {
		return readSkill(ctx, skills, path.Clean(name), args)
	}
	name, err := e.Workspace.Rel(given)
	if err == nil && !strings.HasPrefix(given, tempVariable) {
		return readFile(ctx, e.Workspace.FS(), actualSpelling(e.Workspace.FS(), name), args)
	}
	temp, name, err := e.Workspace.InTemp(given)
	if err != nil {
		return tool.Result{}, err
	}
	defer temp.Close()
	result, err := readFile(ctx, temp, name, args)
	result.FilesRead = nil
	return result, err
}

func readSkill(ctx context.Context, dir, name string, args tool.Args) (tool.Result, error) {
	// A skill's own folder may be a symlink, and nothing may lead out of that folder.
	folder, rest, _ := strings.Cut(name, "/")
	if !fs.ValidPath(name) || rest == "" {
		return tool.Result{}, fs.ErrNotExist
	}
	root, err := os.OpenRoot(path.Join(dir, folder))
	if err != nil {
		return tool.Result{}, err
	}
	defer func() { _ = root.Close() }()
	result, err := readFile(ctx, root.FS(), rest, args)
	result.FilesRead = nil
	return result, err
}

func readFile(ctx context.Context, files fs.FS, name string, args tool.Args) (tool.Result, error) {
	file, err := files.Open(name)
	if err != nil {
		return tool.Result{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return tool.Result{}, err
	}
	if err := regular(info); err != nil {
		return tool.Result{}, err
	}
	whole := info.Size() <= maxScanned
	hash := sha256.New()
	reader := readers.Get().(*bufio.Reader)
	defer readers.Put(reader)
	reader.Reset(io.LimitReader(file, info.Size()))
	if whole {
		reader.Reset(io.TeeReader(io.LimitReader(file, info.Size()), hash))
	}

	var result tool.Result
	start, _ := reader.Peek(sniffLength) // an error here comes back with the next read
	switch {
	case isImage(start):
		result, err = readImage(reader, info.Size())
	case utf16Of(start) != nil:
		result, err = readText(ctx, bufio.NewReaderSize(utf16Of(start).NewDecoder().Reader(reader), reader.Size()), info.Size(), args)
	case bytes.HasPrefix(start, []byte("%PDF-")):
		err = errors.New("it is a PDF; get its text with a command such as pdftotext")
	case isBinary(start) && info.Size() > maxBinaryShown:
		err = fmt.Errorf("it is a binary file of %d bytes; look at it with a command such as file, strings or xxd", info.Size())
	case info.Size() == 0:
		result.Output = "[The file is empty.]"
	default:
		result, err = readText(ctx, reader, info.Size(), args)
	}
	if err == nil && whole {
		result.FilesRead = map[string]string{tool.Clean(name): hex.EncodeToString(hash.Sum(nil))}
	}
	return result, err
}

func readText(ctx context.Context, reader *bufio.Reader, size int64, args tool.Args) (tool.Result, error) {
	first := max(1, args.Int("offset", 1))
	limit := args.Int("limit", tool.MaxLines)
	if limit < 1 || limit > tool.MaxLines {
		limit = tool.MaxLines
	}
	var text strings.Builder
	text.Grow(int(min(size, tool.MaxBytes)))
	lines, shown, stopped := 0, 0, false
	for atStart := true; !stopped || size <= maxScanned; {
		piece, err := reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return tool.Result{}, err
		}
		if atStart && len(piece) > 0 {
			lines++
			if lines >= first && !stopped {
				if !utf8.Valid(piece) || bytes.IndexByte(piece, 0) >= 0 {
					piece = []byte(tool.Clean(string(piece)))
				}
				stopped = shown == limit || text.Len()+len(piece) > tool.MaxBytes
				if !stopped {
					text.Write(piece)
					shown++
				}
			}
		}
		if errors.Is(err, io.EOF) {
			break
		}
		atStart = err == nil
		if (!atStart || lines%4096 == 0) && ctx.Err() != nil {
			return tool.Result{}, ctx.Err()
		}
	}
	switch {
	case first > max(lines, 1):
		return tool.Result{}, fmt.Errorf("offset %d is past its end; it has %d lines", first, lines)
	case stopped && shown == 0:
		fmt.Fprintf(&text, "[Line %d is over %d KB. See part of it with bash: sed -n '%dp' FILE | head -c %d]",
			first, tool.MaxBytes>>10, first, tool.MaxBytes)
	case stopped && size <= maxScanned:
		fmt.Fprintf(&text, "\n[Lines %d-%d of %d. Use offset=%d to continue.]", first, first+shown-1, lines, first+shown)
	case stopped:
		fmt.Fprintf(&text, "\n[Lines %d-%d of a %d MB file. Use offset=%d to continue.]", first, first+shown-1, size>>20, first+shown)
	}
	return tool.Result{Output: text.String()}, nil
}
