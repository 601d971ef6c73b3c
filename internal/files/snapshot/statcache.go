package snapshot

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// StatCache remembers the hashes of one folder's files, so that a capture reads only those that changed.
// Its zero value is empty, and a nil one remembers nothing.
type StatCache struct {
	mu    sync.RWMutex
	files map[string]cachedFile
	dirty bool
}

// stamp changes whenever a file does: no program can set a ctime.
type stamp struct{ inode, size, mtime, ctime int64 }

type cachedFile struct {
	stamp
	blobs [][]byte
}

func stampOf(st *unix.Stat_t) stamp {
	return stamp{int64(st.Ino), st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

// settles returns when the file system's clock is sure to have moved on. Until then a second write could leave the
// stamp as it is, so the stamp proves nothing.
func (s stamp) settles() time.Time {
	tick := 25 * time.Millisecond // The kernel's coarse clock ticks every 10 ms at worst.
	if s.ctime%int64(10*time.Millisecond) == 0 {
		tick = 2*time.Second + tick // This file system keeps only whole seconds, or FAT's two.
	}
	return time.Unix(0, s.ctime).Add(tick)
}

func (c *StatCache) lookup(path string, now stamp) ([][]byte, bool) {
	file, ok := c.get(path)
	return file.blobs, ok && file.stamp == now
}

func (c *StatCache) get(path string) (cachedFile, bool) {
	if c == nil {
		return cachedFile{}, false
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	file, ok := c.files[path]
	return file, ok
}

func (c *StatCache) remember(path string, file cachedFile) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files == nil {
		c.files = map[string]cachedFile{}
	}
	c.files[path], c.dirty = file, true
}

func (c *StatCache) forget(drop func(path string, file cachedFile) bool) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.files)
	maps.DeleteFunc(c.files, drop)
	c.dirty = c.dirty || len(c.files) < before
}

func (c *StatCache) size() int {
	if c == nil {
		return 0
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.files)
}

// LoadStatCache reads what Save wrote. A file that is missing or damaged gives an empty cache.
func LoadStatCache(file string) *StatCache {
	data, _ := os.ReadFile(file)
	return &StatCache{files: decodeStatCache(data)}
}

// The file is a CRC-32 of the rest, then for each path: the path, NUL, the stamp's four numbers, and its hashes.
func decodeStatCache(data []byte) map[string]cachedFile {
	const stampSize, hashSize = 32, len(digest{})
	if len(data) < 4 || binary.LittleEndian.Uint32(data) != crc32.ChecksumIEEE(data[4:]) {
		return nil
	}
	files := make(map[string]cachedFile, len(data)/100)
	for data = data[4:]; len(data) > 0; {
		path, rest, _ := bytes.Cut(data, []byte{0})
		if len(rest) < stampSize {
			return nil
		}
		number := func(i int) int64 { return int64(binary.LittleEndian.Uint64(rest[8*i:])) }
		s := stamp{number(0), number(1), number(2), number(3)}
		end := stampSize + (s.size+chunkSize-1)/chunkSize*int64(hashSize)
		if s.size < 0 || end < stampSize || end > int64(len(rest)) {
			return nil
		}
		files[string(path)] = cachedFile{s, slices.Collect(slices.Chunk(rest[stampSize:end], hashSize))}
		data = rest[end:]
	}
	return files
}

// Save replaces file with the cache, if the cache has changed.
func (c *StatCache) Save(file string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.dirty {
		return nil
	}
	data := make([]byte, 4, 4+100*len(c.files))
	for path, f := range c.files {
		data = append(append(data, path...), 0)
		for _, number := range [...]int64{f.inode, f.size, f.mtime, f.ctime} {
			data = binary.LittleEndian.AppendUint64(data, uint64(number))
		}
		for _, hash := range f.blobs {
			data = append(data, hash...)
		}
	}
	binary.LittleEndian.PutUint32(data, crc32.ChecksumIEEE(data[4:]))
	// A torn write fails the checksum, which costs only time.
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(file, data, 0o600); err != nil {
		return err
	}
	c.dirty = false
	return nil
}
