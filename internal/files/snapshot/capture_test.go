package snapshot

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func captured(t *testing.T, store Store, dir string, opts Options) string {
	t.Helper()
	id, err := Capture(t.Context(), store, dir, opts)
	require.NoError(t, err)
	return id
}

// mutate makes one random change under dir, and returns the path that it touched.
func mutate(t *testing.T, random *rand.Rand, dir string) string {
	names := []string{"a", "b", ".git", "with space", "中文", "new\nline", `back\slash"`, "-rf"}
	var path string
	for range 1 + random.IntN(3) {
		if info, err := os.Lstat(filepath.Join(dir, path)); err != nil || !info.IsDir() {
			break
		}
		path = filepath.Join(path, names[random.IntN(len(names))])
	}
	full := filepath.Join(dir, path)
	info, _ := os.Lstat(full)
	switch choice := random.IntN(12); {
	case choice == 0 && info != nil && info.Mode()&fs.ModeSymlink == 0:
		require.NoError(t, os.Chmod(full, 0o700|fs.FileMode(random.IntN(0o100))))
	case choice == 1:
		require.NoError(t, os.RemoveAll(full))
	case choice == 2:
		require.NoError(t, os.RemoveAll(full))
		require.NoError(t, os.Symlink([]string{"..", "a", "nowhere"}[random.IntN(3)], full))
	case choice < 7 && (info == nil || !info.IsDir()):
		require.NoError(t, os.RemoveAll(full))
		require.NoError(t, os.Mkdir(full, 0o755))
	case info == nil || !info.IsDir() || choice == 11:
		if info != nil && !info.Mode().IsRegular() {
			require.NoError(t, os.RemoveAll(full))
		}
		size := []int{0, 1, 5, 5, 5, 5, 5, 5, 5, 5, 70_000, chunkSize, chunkSize + 1}[random.IntN(13)]
		require.NoError(t, os.WriteFile(full, bytes.Repeat([]byte{byte(random.IntN(256))}, size), 0o600))
	}
	return path
}

func TestAnyFolderComesBackExactly(t *testing.T) {
	for seed := range uint64(6) {
		random, store := rand.New(rand.NewPCG(seed, 0)), &MemoryStore{}
		dir, other, cache := t.TempDir(), t.TempDir(), &StatCache{}
		states, history := map[string]map[string]string{"": {}}, []string{""}
		for held := ""; len(history) < 15; {
			var touched []string
			for range 6 {
				touched = append(touched, mutate(t, random, dir))
			}
			id := captured(t, store, dir, Options{Cache: cache})
			byPaths, err := CapturePaths(t.Context(), store, dir, history[len(history)-1], touched, Options{})
			require.NoError(t, err)
			require.Equal(t, id, byPaths, "seed %d", seed)
			states[id], history = onDisk(t, dir), append(history, id)

			for _, next := range []string{id, history[random.IntN(len(history))]} {
				require.NoError(t, Restore(t.Context(), store, other, held, next, Options{}))
				require.Equal(t, states[next], onDisk(t, other), "seed %d", seed)
				held = next
			}
		}
	}
}

func TestEditThatKeepsSizeAndMtimeIsSeen(t *testing.T) {
	store, dir, opts := &MemoryStore{}, t.TempDir(), Options{Cache: &StatCache{}}
	file, when := filepath.Join(dir, "f"), time.Unix(1e9, 0)
	for i := range 200 {
		content := fmt.Sprintf("%03d", i)
		require.NoError(t, os.WriteFile(file, []byte(content), 0o644))
		require.NoError(t, os.Chtimes(file, when, when))
		if i%50 == 0 {
			time.Sleep(40 * time.Millisecond) // So that the cache does take the file.
		}
		require.Equal(t, files{"f": content}, contents(t, store, captured(t, store, dir, opts)))
	}
}

func manyFiles(folders, each int) files {
	many := files{}
	for i := range folders * each {
		many[fmt.Sprintf("d%d/f%d", i/each, i)] = fmt.Sprintln(i)
	}
	return many
}

func TestWorkCostsWhatChanged(t *testing.T) {
	ctx, inner, dir, opts := t.Context(), &meter{}, t.TempDir(), Options{Cache: &StatCache{}}
	store := NewCache(64<<20).Store("acme", inner)
	base := edited(t, store, "", manyFiles(30, 20))
	require.NoError(t, Restore(ctx, store, dir, "", base, opts))
	require.Equal(t, 600, opts.Cache.size())
	untouched, err := os.Stat(filepath.Join(dir, "d3/f61"))
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "d3/f60"), []byte("new\n"), 0o644))
	inner.put.Store(0)
	inner.asked.Store(0)
	id := captured(t, store, dir, opts)
	require.EqualValues(t, 3, inner.put.Load(), "the file, its folder and the root")
	require.Zero(t, inner.asked.Load())

	inner.got.Store(0)
	require.NoError(t, Restore(ctx, inner, dir, id, base, opts))
	require.EqualValues(t, 5, inner.got.Load(), "two roots, two folders and the file")
	after, err := os.Stat(filepath.Join(dir, "d3/f61"))
	require.NoError(t, err)
	require.True(t, os.SameFile(untouched, after))

	inner.got.Store(0)
	_, err = Deliverable(ctx, inner, base, id)
	require.NoError(t, err)
	require.Less(t, inner.got.Load(), int64(6))
}

func TestStatCacheDoesNotVouchForAnotherStore(t *testing.T) {
	first, second, saved := &MemoryStore{}, &MemoryStore{}, filepath.Join(t.TempDir(), "cache")
	dir, cache := restored(t, first, edited(t, first, "", files{"a/b": "1", "empty": ""})), &StatCache{}
	require.Eventually(t, func() bool {
		_, err := Capture(t.Context(), first, dir, Options{Cache: cache})
		return err == nil && cache.size() == 2
	}, time.Minute, 20*time.Millisecond)
	require.NoError(t, cache.Save(saved))
	loaded := LoadStatCache(saved)
	require.Equal(t, cache.files, loaded.files)
	require.Equal(t, files{"a/b": "1", "empty": ""}, contents(t, second, captured(t, second, dir, Options{Cache: loaded})))
}

func TestCacheKeepsTenantsApartAndForgetsPins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, acme, other := NewCache(1<<20), &meter{}, &meter{}
		id := edited(t, cache.Store("acme", acme), "", files{"secret": "x"})
		_, err := ReadFile(t.Context(), cache.Store("other", other), id, "secret", 10)
		require.Error(t, err)
		edited(t, cache.Store("other", other), "", files{"secret": "x"})
		require.EqualValues(t, 2, other.put.Load())

		edited(t, cache.Store("acme", acme), "", files{"secret": "x"})
		require.EqualValues(t, 2, acme.put.Load())
		time.Sleep(30 * time.Minute)
		edited(t, cache.Store("acme", acme), "", files{"secret": "x"})
		require.EqualValues(t, 4, acme.put.Load())
	})
}

func TestCacheStaysBounded(t *testing.T) {
	cache := NewCache(1 << 20)
	edited(t, cache.Store("acme", &MemoryStore{}), "", manyFiles(100, 100))
	require.LessOrEqual(t, int64(len(cache.blobs.young)+len(cache.blobs.old))*128, cache.blobs.limit)
}

func TestSpecialFilesAndExcludedFoldersStayOut(t *testing.T) {
	store, outside := &MemoryStore{}, t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "private"), []byte("x"), 0o644))
	dir := restored(t, store, edited(t, store, "", files{"out@": outside, "web/node_modules/x": "1", "web/a": "2"}))
	require.NoError(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o644))
	opts := Options{Exclude: []string{"web/node_modules"}}
	id := captured(t, store, dir, opts)
	require.Equal(t, files{"out@": outside, "web/a": "2"}, contents(t, store, id))

	same, err := CapturePaths(t.Context(), store, dir, id, []string{"out/private", "pipe"}, opts)
	require.NoError(t, err)
	require.Equal(t, id, same)

	next := edited(t, store, "", files{"out/private": "overwritten", "pipe": "now a file"})
	require.NoError(t, Restore(t.Context(), store, dir, id, next, opts))
	require.Equal(t, files{"out/private": "overwritten", "pipe": "now a file", "web/node_modules/x": "1"},
		contents(t, store, captured(t, store, dir, Options{})))
	require.Equal(t, files{"private": "x"}, contents(t, store, captured(t, store, outside, Options{})))
}

func TestLockedFilesAndFoldersComeBack(t *testing.T) {
	store, dir := &MemoryStore{}, t.TempDir()
	editor := NewEditor(store, "")
	editor.SetFile("locked/read-only/file", 0, []byte("x"))
	editor.MakeFolder("locked/read-only", 0o500)
	editor.MakeFolder("locked", 0)
	first, err := editor.Commit(t.Context())
	require.NoError(t, err)
	held := ""
	for _, id := range []string{first, edited(t, store, first, files{"locked/read-only/more": "y"}), ""} {
		require.NoError(t, Restore(t.Context(), store, dir, held, id, Options{}))
		held = captured(t, store, dir, Options{})
		require.Equal(t, id, held)
	}
}

func TestUpperFolderIsLaidOverTheLower(t *testing.T) {
	store := &MemoryStore{}
	lower := edited(t, store, "", files{"d/kept": "1", "d/edited": "2", "d/hidden": "3", "opaque/old": "4"})
	upper := restored(t, store, edited(t, store, "", files{"d/edited": "new", "opaque/new": "5"}))
	// Like a whiteout, which takes privileges to make, a FIFO hides the lower name and is not recorded.
	require.NoError(t, unix.Mkfifo(filepath.Join(upper, "d/hidden"), 0o644))
	require.NoError(t, unix.Setxattr(filepath.Join(upper, "opaque"), "user.overlay.opaque", []byte("y"), 0))
	id, err := CaptureUpper(t.Context(), store, upper, lower, Options{})
	require.NoError(t, err)
	require.Equal(t, files{"d/kept": "1", "d/edited": "new", "opaque/new": "5"}, contents(t, store, id))
}

func TestWideFolderIsCutIntoSmallTrees(t *testing.T) {
	store, wide := &MemoryStore{}, files{}
	for i := range 6000 {
		wide[fmt.Sprintf("d/%0200d", i)] = ""
	}
	id := edited(t, store, "", wide)
	folder, err := Lookup(t.Context(), store, id, "d")
	require.NoError(t, err)
	require.Len(t, folder.Blobs, 2)
	entries, err := ReadDir(t.Context(), store, id, "d")
	require.NoError(t, err)
	require.Len(t, entries, 6000)
}

func TestOversizedFileIsRefusedUnread(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sparse"), nil, 0o644))
	require.NoError(t, os.Truncate(filepath.Join(dir, "sparse"), DefaultMaxBytes+1))
	_, err := Capture(t.Context(), &MemoryStore{}, dir, Options{})
	require.ErrorIs(t, err, ErrTooLarge)
}

func TestMalformedTreesAreRefused(t *testing.T) {
	store := &MemoryStore{}
	put := func(data []byte) []byte {
		blob := newBlob(data)
		require.NoError(t, store.Put(t.Context(), []*harnessv1.Blob{blob}))
		return blob.Hash
	}
	tree := func(entries ...*Entry) []byte {
		data, err := proto.Marshal(&harnessv1.Tree{Entries: entries})
		require.NoError(t, err)
		return put(data)
	}
	file := func(name string) *Entry { return &Entry{Name: []byte(name), Kind: File, Mode: 0o644} }
	folder := func(name string, trees ...[]byte) *Entry {
		return &Entry{Name: []byte(name), Kind: Folder, Mode: 0o755, Blobs: trees}
	}
	nest := func(hash []byte, levels int, names string) []byte {
		for range levels {
			var entries []*Entry
			for name := range strings.SplitSeq(names, "") {
				entries = append(entries, folder(name, hash))
			}
			hash = tree(entries...)
		}
		return hash
	}
	mebibyte := &Entry{Name: []byte("f"), Kind: File, Size: chunkSize, Blobs: [][]byte{put(make([]byte, chunkSize))}}
	for name, test := range map[string]struct {
		root []byte
		want error
	}{
		"dot dot":        {tree(folder("..", tree(file("x")))), ErrInvalid},
		"slash":          {tree(file("a/b")), ErrInvalid},
		"no name":        {tree(file("")), ErrInvalid},
		"twice":          {tree(&Entry{Name: []byte("a"), Kind: Symlink, Target: []byte("..")}, folder("a", tree(file("x")))), ErrInvalid},
		"twice in parts": {tree(folder("d", tree(file("x")), tree(file("x")))), ErrInvalid},
		"setuid":         {tree(&Entry{Name: []byte("a"), Kind: File, Mode: 0o4755}), ErrInvalid},
		"short hash":     {tree(folder("a", []byte{1})), ErrInvalid},
		"not a tree":     {put([]byte("\xff\xff")), ErrInvalid},
		"many bytes":     {nest(tree(mebibyte), 5, "0123456789"), ErrTooLarge},
		"many entries":   {nest(tree(file("x")), 30, "0123456789"), ErrTooLarge},
		"deep":           {nest(tree(file("x")), MaxDepth+1, "a"), ErrTooLarge},
	} {
		dir := filepath.Join(t.TempDir(), "copy")
		require.ErrorIs(t, Restore(t.Context(), store, dir, "", hex.EncodeToString(test.root), Options{}), test.want, name)
		require.NoDirExists(t, dir, name)
	}
	require.ErrorIs(t, Restore(t.Context(), store, t.TempDir(), "", hex.EncodeToString(tree(file(strings.Repeat("x", 1000)))), Options{}), ErrInvalid)
	mebibyte.Size = 1
	require.ErrorIs(t, Restore(t.Context(), store, t.TempDir(), "", hex.EncodeToString(tree(mebibyte)), Options{}), ErrInvalid)
}

func FuzzDecodeTree(f *testing.F) {
	seed, _ := proto.Marshal(&harnessv1.Tree{Entries: []*Entry{{Name: []byte("a"), Kind: File}}})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := decodeTree(data)
		for _, entry := range entries {
			require.Equal(t, "/top", filepath.Dir(filepath.Join("/top", string(entry.Name))))
		}
	})
}

func FuzzDecodeStatCache(f *testing.F) {
	f.Add(append([]byte("path\x00"), make([]byte, 32)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range decodeStatCache(append(binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)), data...)) {
			require.Len(t, file.blobs, int((file.size+chunkSize-1)/chunkSize))
		}
	})
}
