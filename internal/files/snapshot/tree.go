package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Limits on a snapshot. A few small trees that name each other many times can describe more than any disk holds.
const (
	MaxEntries      = 2_000_000
	MaxDepth        = 256
	DefaultMaxBytes = 32 << 30

	chunkSize    = 1 << 20
	maxRootSize  = 3<<20 - 1024 // The root is one blob, and has to fit in a batch.
	maxNameSize  = 1023
	maxLinkSize  = 4095
	maxPathBytes = 512 << 20 // All the paths that one comparison holds in memory.
)

var (
	// ErrInvalid means that a snapshot's id, one of its trees or a path is malformed. A retry cannot help.
	ErrInvalid = errors.New("invalid snapshot")
	// ErrTooLarge means that a folder or a file is past a limit. A retry cannot help.
	ErrTooLarge = errors.New("too large")
)

// Entry is a file, folder or symlink. Entries are shared through caches: never modify one.
type Entry = harnessv1.TreeEntry

// The kinds of Entry.
const (
	File    = harnessv1.EntryKind_ENTRY_KIND_FILE
	Folder  = harnessv1.EntryKind_ENTRY_KIND_FOLDER
	Symlink = harnessv1.EntryKind_ENTRY_KIND_SYMLINK
)

type digest = [sha256.Size]byte

func newBlob(data []byte) *harnessv1.Blob {
	sum := sha256.Sum256(data)
	return &harnessv1.Blob{Hash: sum[:], Data: data}
}

// CheckID refuses what cannot be a snapshot's id.
func CheckID(id string) error {
	_, err := rootOf(id)
	return err
}

func rootOf(id string) (*Entry, error) {
	root := &Entry{Kind: Folder, Mode: 0o755}
	if id == "" {
		return root, nil
	}
	hash, err := hex.DecodeString(id)
	if err != nil || len(hash) != sha256.Size {
		return nil, fmt.Errorf("%w: the id %.80q is not 64 hex digits", ErrInvalid, id)
	}
	root.Blobs = [][]byte{hash}
	return root, nil
}

func decodeTree(data []byte) ([]*Entry, error) {
	var tree harnessv1.Tree
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &tree); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, entry := range tree.Entries {
		if problem := problemWith(entry); problem != "" {
			return nil, fmt.Errorf("%w: the entry %.80q %s", ErrInvalid, entry.Name, problem)
		}
	}
	return tree.Entries, checkOrder(tree.Entries)
}

func checkOrder(entries []*Entry) error {
	for i := 1; i < len(entries); i++ {
		if byName(entries[i-1], entries[i]) >= 0 {
			return fmt.Errorf("%w: the entry %.80q is repeated or out of order", ErrInvalid, entries[i].Name)
		}
	}
	return nil
}

func problemWith(e *Entry) string {
	switch {
	case !validName(string(e.Name)):
		return "has a name that no file can have"
	case e.Mode&^0o777 != 0:
		return "has more than permission bits in its mode"
	case slices.ContainsFunc(e.Blobs, func(hash []byte) bool { return len(hash) != sha256.Size }):
		return "has a hash that is not a SHA-256"
	case e.Kind == File && (e.Size < 0 || e.Size > 1<<50 || int64(len(e.Blobs)) != (e.Size+chunkSize-1)/chunkSize):
		return "does not have one blob for each MiB of its size"
	case e.Kind == Folder && len(e.Blobs) > 256:
		return "has too many trees"
	case e.Kind == Symlink && (len(e.Target) == 0 || len(e.Target) > maxLinkSize || bytes.IndexByte(e.Target, 0) >= 0):
		return "has a target that no symlink can have"
	case e.Kind != File && e.Kind != Folder && e.Kind != Symlink:
		return "is not a file, a folder or a symlink"
	}
	return ""
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxNameSize && !strings.ContainsAny(name, "/\x00")
}

func splitPath(path string) ([]string, error) {
	names := strings.Split(path, "/")
	if len(names) > MaxDepth || slices.ContainsFunc(names, func(name string) bool { return !validName(name) }) {
		return nil, fmt.Errorf("%w: %.200q is not a clean relative path", ErrInvalid, path)
	}
	return names, nil
}

func join(folder, name string) string {
	if folder == "" {
		return name
	}
	return folder + "/" + name
}

// QuotePath makes a path fit for a protobuf string: one that is not UTF-8 is quoted as Go does. UnquotePath undoes it.
func QuotePath(path string) string {
	if utf8.ValidString(path) && !strings.HasPrefix(path, `"`) {
		return path
	}
	return strconv.Quote(path)
}

// UnquotePath returns the path that QuotePath was given.
func UnquotePath(text string) string {
	if path, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return path
	}
	return text
}

func byName(a, b *Entry) int { return bytes.Compare(a.Name, b.Name) }

func find(entries []*Entry, name string) *Entry {
	if i, ok := slices.BinarySearchFunc(entries, &Entry{Name: []byte(name)}, byName); ok {
		return entries[i]
	}
	return nil
}

// overlaid returns entries with those named in edits replaced, or removed where the edit is nil.
func overlaid(entries []*Entry, edits map[string]*Entry) []*Entry {
	result := make([]*Entry, 0, len(entries)+len(edits))
	for _, entry := range entries {
		if _, edited := edits[string(entry.Name)]; !edited {
			result = append(result, entry)
		}
	}
	for _, entry := range edits {
		if entry != nil {
			result = append(result, entry)
		}
	}
	slices.SortFunc(result, byName)
	return result
}

func isFolder(e *Entry) bool { return e.GetKind() == Folder }

func sameContent(a, b *Entry) bool {
	return a.GetKind() == b.GetKind() && bytes.Equal(a.GetTarget(), b.GetTarget()) &&
		slices.EqualFunc(a.GetBlobs(), b.GetBlobs(), bytes.Equal)
}

func copyEntry(e *Entry, name string, mode uint32) *Entry {
	return &Entry{Name: []byte(name), Kind: e.Kind, Mode: mode, Size: e.Size, Blobs: e.Blobs, Target: e.Target}
}

// gitPermissions reduces a mode to what a checkout by git would give.
func gitPermissions(kind harnessv1.EntryKind, mode uint32) uint32 {
	switch {
	case kind == Symlink:
		return 0
	case kind == Folder || mode&0o100 != 0:
		return 0o755
	}
	return 0o644
}
