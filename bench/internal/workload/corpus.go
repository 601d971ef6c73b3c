// Package workload is the work that every system under test is given: real source text, a scripted model and an MCP
// server. The two servers do as little as their protocols allow, so that they hide no difference between systems.
package workload

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	ReplyBytes  = 1 << 10
	ResultBytes = 2 << 10
	// Texts is how many steps pass before a text is used again.
	Texts = 2000
)

// Corpus is source text from Go's standard library, cut into replies and into files for tools to return.
type Corpus struct {
	Replies, Files []string
}

// Path is where a corpus keeps its file number i.
func Path(i int) string { return fmt.Sprintf("src/%02d/%04d.txt", i/50, i) }

// heading starts each file, so that the model can tell that it was sent the right one.
func heading(i int) string { return fmt.Sprintf("// file %04d", i) }

// LoadCorpus reads the hand-written files of the installed Go's library, in order.
func LoadCorpus() (*Corpus, error) {
	root, err := GoSource()
	if err != nil {
		return nil, err
	}
	const need = Texts * (ReplyBytes + ResultBytes)
	var text []byte
	for _, folder := range []string{"archive", "database", "encoding", "go", "io", "log", "net", "os", "sync", "testing", "text", "cmd/go"} {
		err := filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || len(text) >= need || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "testdata") {
				return err
			}
			content, err := os.ReadFile(path)
			if !bytes.Contains(content, []byte("DO NOT EDIT")) {
				// Only ASCII can be cut anywhere.
				text = append(text, slices.DeleteFunc(content, func(b byte) bool { return b >= 0x80 })...)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if len(text) < need {
		return nil, fmt.Errorf("%s has %d bytes of source text, and %d are needed", root, len(text), need)
	}
	c := &Corpus{}
	for i := range Texts {
		piece := string(text[i*(ReplyBytes+ResultBytes):][:ReplyBytes+ResultBytes])
		c.Replies = append(c.Replies, piece[:ReplyBytes])
		c.Files = append(c.Files, (heading(i) + "\n" + piece[ReplyBytes:])[:ResultBytes-1]+"\n")
	}
	return c, nil
}

// GoSource is the folder of the installed Go's library.
func GoSource() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	return filepath.Join(strings.TrimSpace(string(root)), "src"), err
}

// Write makes a tree of count files. Past the corpus's own, they are shorter and still all different.
func (c *Corpus) Write(dir string, count int) error {
	for i := range count {
		path, text := filepath.Join(dir, Path(i)), c.Files[i%Texts]
		if i >= Texts {
			path, text = filepath.Join(dir, fmt.Sprintf("lib/%02d/%02d/%d.txt", i/2000, i/50%40, i)), heading(i)+text[:ResultBytes/2]
		}
		if i%50 == 0 {
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
