package registry

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Cache is a folder of what registries have sent. Processes may share it, and it may be removed at any time.
// Each file is a line of JSON followed by the content.
type Cache string

// content is a resource that is being read, from the cache or from a registry.
type content struct {
	Type, ETag string

	io.Reader `json:"-"`
	// size is -1 if it is unknown.
	size    int64
	stored  time.Time
	release func()
}

func (c *content) close() {
	if c != nil {
		c.release()
	}
}

func (c Cache) key(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return filepath.Join(string(c), hex.EncodeToString(sum[:]))
}

func (Cache) touch(key string) { _ = os.Chtimes(key, time.Now(), time.Now()) }

// open returns nil if the key is not cached.
func (Cache) open(key string) *content {
	file, err := os.Open(key)
	if err != nil {
		return nil
	}
	reader := bufio.NewReader(file)
	c := &content{Reader: reader, release: func() { _ = file.Close() }}
	header, _ := reader.ReadBytes('\n')
	info, err := file.Stat()
	if err != nil || json.Unmarshal(header, c) != nil {
		c.close()
		return nil
	}
	c.size, c.stored = info.Size()-int64(len(header)), info.ModTime()
	return c
}

func (c Cache) createTemp() (*os.File, error) {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(string(c), "partial")
}

// store passes a response on as it arrives, and keeps it if all of it does. A full disk only costs the copy.
func (c Cache) store(key string, response *http.Response) *content {
	result := &content{Type: response.Header.Get("Content-Type"), ETag: response.Header.Get("ETag"), size: response.ContentLength}
	copying := &copyingReader{body: response.Body, key: key}
	copying.file, copying.err = c.createTemp()
	if copying.err == nil {
		copying.err = json.NewEncoder(copying.file).Encode(result)
	}
	result.Reader, result.release = copying, copying.close
	return result
}

type copyingReader struct {
	body     io.ReadCloser
	key      string
	file     *os.File
	complete bool
	// err is the first failure to write file.
	err error
}

func (r *copyingReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if r.err == nil {
		_, r.err = r.file.Write(p[:n])
	}
	r.complete = errors.Is(err, io.EOF)
	return n, err
}

func (r *copyingReader) close() {
	_ = r.body.Close()
	if r.file == nil {
		return
	}
	// Without the sync, a power cut could leave half a file under the key for good.
	keep := r.complete && r.err == nil && r.file.Sync() == nil
	if r.file.Close() != nil || !keep || os.Rename(r.file.Name(), r.key) != nil {
		_ = os.Remove(r.file.Name())
	}
}

// Prune removes what has not been used for lifetime, and then the least recently used until maxBytes are left.
func (c Cache) Prune(lifetime time.Duration, maxBytes int64) {
	entries, _ := os.ReadDir(string(c))
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range files {
		maxBytes -= info.Size()
		if maxBytes < 0 || time.Since(info.ModTime()) > lifetime {
			_ = os.Remove(filepath.Join(string(c), info.Name()))
		}
	}
}
