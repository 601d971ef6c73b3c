package eval

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// NewID returns the id of a new sample.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// OpenOutput returns the id of the sample that a folder belongs to, and makes both if they are new.
func OpenOutput(dir string) (id string, err error) {
	file := filepath.Join(dir, "eval-id")
	text, err := os.ReadFile(file)
	id = strings.TrimSpace(string(text))
	if id != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	id = NewID()
	return id, os.WriteFile(file, []byte(id+"\n"), 0o644)
}

// Save writes the report as JSON and as a page, and the predictions of each variant and repeat.
func (r *Report) Save(ctx context.Context, store snapshot.Store, dir string) error {
	files := map[string]func(io.Writer) error{
		"report.html": r.WriteHTML,
		"report.json": func(out io.Writer) error {
			encoder := json.NewEncoder(out)
			encoder.SetIndent("", "  ")
			return encoder.Encode(r)
		},
	}
	for _, variant := range r.Variants {
		for repeat := 1; repeat <= r.Repeats; repeat++ {
			files[fmt.Sprintf("predictions.%s.%d.jsonl", variant.Name, repeat)] = func(out io.Writer) error {
				return r.WritePredictions(ctx, store, variant.Name, repeat, out)
			}
		}
	}
	for name, write := range files {
		var content bytes.Buffer
		if err := write(&content); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), content.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}
