package snapshot

import (
	"bytes"
	"context"

	"github.com/piharness/pi-harness/internal/files/pathname"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// MaxTextSize is the size past which a file counts as binary.
	MaxTextSize = 16 << 20
	// maxDiffWork keeps the comparison of one file to tens of milliseconds.
	maxDiffWork = 20_000_000
)

// IsBinary applies git's test to the start of a file.
func IsBinary(content []byte) bool {
	return bytes.IndexByte(content[:min(len(content), 8000)], 0) >= 0
}

// Describe words the result of DiffContent for people: with counts of lines, and paths as QuotePath gives them.
func Describe(ctx context.Context, store Store, changes []Change) ([]*harnessv1.FileChange, error) {
	described := make([]*harnessv1.FileChange, len(changes))
	sides := make([]*Entry, 2*len(changes))
	for i, change := range changes {
		d := describePath(change)
		described[i] = d
		d.Binary = max(change.Old.GetSize(), change.New.GetSize()) > MaxTextSize
		if !d.Binary {
			sides[2*i], sides[2*i+1] = change.Old, change.New
		}
	}
	var before []byte
	err := ReadAll(ctx, store, sides, func(i int, content []byte) error {
		switch d := described[i/2]; {
		case i%2 == 0:
			before = content
		case IsBinary(before) || IsBinary(content):
			d.Binary = true
		default:
			d.LinesAdded, d.LinesRemoved = countLines(before, content)
		}
		return nil
	})
	return described, err
}

func describePath(change Change) *harnessv1.FileChange {
	file := &harnessv1.FileChange{Path: QuotePath(change.Path), Test: pathname.IsTest(change.Path)}
	switch {
	case change.Old == nil:
		file.Kind = harnessv1.ChangeKind_CHANGE_KIND_ADDED
	case change.New == nil:
		file.Kind = harnessv1.ChangeKind_CHANGE_KIND_DELETED
	default:
		file.Kind = harnessv1.ChangeKind_CHANGE_KIND_MODIFIED
	}
	return file
}

func countLines(before, after []byte) (added, removed int32) {
	numbers := map[string]int{}
	var counts [][2]int
	var sides [2][]int
	for side, content := range [2][]byte{before, after} {
		for line := range bytes.Lines(content) {
			n, ok := numbers[string(line)]
			if !ok {
				n = len(counts)
				numbers[string(line)], counts = n, append(counts, [2]int{})
			}
			counts[n][side]++
			sides[side] = append(sides[side], n)
		}
	}
	// A line that only one side has cannot be in common, and leaving it out makes rewrites cheap.
	var shared [2][]int
	for side, lines := range sides {
		for _, n := range lines {
			if counts[n][1-side] > 0 {
				shared[side] = append(shared[side], n)
			}
		}
	}
	common, exact := commonLength(shared[0], shared[1])
	if !exact {
		for _, count := range counts {
			common += min(count[0], count[1]) // Moved lines then count as unchanged.
		}
	}
	return int32(len(sides[1]) - common), int32(len(sides[0]) - common)
}

// commonLength finds the length of the longest common subsequence by Myers's method, unless that is too much work.
func commonLength(a, b []int) (length int, exact bool) {
	total := len(a) + len(b)
	furthest := make([]int, 2*total+3) // For each diagonal, how far into a.
	for edits, work := 0, 0; work < maxDiffWork; edits++ {
		for diagonal := -edits; diagonal <= edits; diagonal += 2 {
			at := total + 1 + diagonal
			x := furthest[at-1] + 1
			if diagonal == -edits || diagonal != edits && furthest[at-1] < furthest[at+1] {
				x = furthest[at+1]
			}
			for work++; x < len(a) && x-diagonal < len(b) && a[x] == b[x-diagonal]; work++ {
				x++
			}
			furthest[at] = x
			if x >= len(a) && x-diagonal >= len(b) {
				return (total - edits) / 2, true
			}
		}
	}
	return 0, false
}
