package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/piharness/pi-harness/internal/files/git"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// WholeFile is enough lines of context to show any file that counts as text.
const WholeFile = MaxTextSize

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@`)

// Hunks compares two files as git does, with that many unchanged lines around each change. Either may be nil.
// The error is ErrTooLarge if one has more than MaxTextSize bytes.
func Hunks(ctx context.Context, store Store, before, after *Entry, contextLines int) (hunks []*harnessv1.Hunk, binary bool, err error) {
	if max(before.GetSize(), after.GetSize()) > MaxTextSize {
		return nil, false, fmt.Errorf("the file is %w to compare: the limit is %d bytes", ErrTooLarge, MaxTextSize)
	}
	repo, remove, err := git.Private()
	if err != nil {
		return nil, false, err
	}
	defer remove()
	names := []string{"before", "after"}
	err = ReadAll(ctx, store, []*Entry{before, after}, func(i int, content []byte) error {
		binary = binary || IsBinary(content)
		return os.WriteFile(filepath.Join(repo.Dir, names[i]), content, 0o600)
	})
	if err != nil || binary {
		return nil, binary, err
	}
	var patch bytes.Buffer
	err = repo.Pipe(ctx, nil, &patch, "diff", "--no-index", "--unified="+strconv.Itoa(contextLines), names[0], names[1])
	const filesDiffer = 1
	if err != nil && git.ExitCode(err) != filesDiffer {
		return nil, false, err
	}
	return parseHunks(patch.Bytes()), false, nil
}

func parseHunks(patch []byte) []*harnessv1.Hunk {
	var hunks []*harnessv1.Hunk
	for line := range bytes.Lines(patch) {
		if header := hunkHeader.FindSubmatch(line); header != nil {
			hunks = append(hunks, &harnessv1.Hunk{OldStart: lineNumber(header[1]), NewStart: lineNumber(header[2])})
		} else if len(hunks) > 0 {
			last := hunks[len(hunks)-1]
			last.Lines = append(last.Lines, line...)
		}
	}
	return hunks
}

// lineNumber reads the start of a hunk, which git gives as zero for an empty file.
func lineNumber(digits []byte) int32 {
	number, _ := strconv.ParseInt(string(digits), 10, 32)
	return max(1, int32(number))
}

// Sides finds the old and the new file of a change, whose paths are as QuotePath gives them. oldPath is empty unless the
// file was renamed. A side that has no such file is nil.
func Sides(ctx context.Context, store Store, from, to, oldPath, path string) (before, after *Entry, err error) {
	file := func(id, path string) (*Entry, error) {
		entry, err := Lookup(ctx, store, id, UnquotePath(path))
		if isFolder(entry) {
			return nil, err
		}
		return entry, err
	}
	before, err = file(from, cmp.Or(oldPath, path))
	if err != nil {
		return nil, nil, err
	}
	after, err = file(to, path)
	return before, after, err
}
