package acp

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const (
	// pieceSize is the unit in which state is stored. An agent adds a little to a large file in each step, and a
	// snapshot of the file itself would store most of it again each time.
	pieceSize       = 8 << 10
	piecesPerFolder = 32
	maxState        = 1 << 30
	// savePatience is far longer than any agent was seen to delay a write.
	savePatience = 10 * time.Second
	savePoll     = 10 * time.Millisecond
	// mostRereads bounds the wait for files that never stop changing, such as a log.
	mostRereads = 50
)

// state keeps an agent's own files in a snapshot, each as a folder of pieces.
type state struct {
	store snapshot.Store
	files fs.FS
	id    string
	// pieces holds the hashes of what is stored, by file.
	pieces map[string][][sha256.Size]byte
}

func piecePath(name string, n int) string {
	return fmt.Sprintf("%s/%04x/%02x", name, n/piecesPerFolder, n%piecesPerFolder)
}

func restoreState(ctx context.Context, store snapshot.Store, id string, host *workspace.AgentHost) (*state, error) {
	s := &state{store: store, files: host.State, id: id, pieces: map[string][][sha256.Size]byte{}}
	stored, err := snapshot.Diff(ctx, store, "", id)
	if err != nil {
		return nil, err
	}
	entries := make([]*snapshot.Entry, len(stored))
	for i, piece := range stored {
		entries[i] = piece.New
	}
	contents := map[string][]byte{}
	err = snapshot.ReadAll(ctx, store, entries, func(i int, piece []byte) error {
		name := path.Dir(path.Dir(stored[i].Path))
		contents[name], s.pieces[name] = append(contents[name], piece...), append(s.pieces[name], sha256.Sum256(piece))
		return nil
	})
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for name, content := range contents {
		files[name] = string(content)
	}
	return s, host.WriteState(files)
}

// stamp changes when a file does.
type stamp struct {
	size     int64
	modified time.Time
}

func (s *state) list() (map[string]stamp, error) {
	stamps, total := map[string]stamp{}, int64(0)
	err := fs.WalkDir(s.files, ".", func(name string, entry fs.DirEntry, err error) error {
		// SQLite makes its shared memory file anew.
		if err != nil || !entry.Type().IsRegular() || strings.HasSuffix(name, "-shm") {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			stamps[name], total = stamp{info.Size(), info.ModTime()}, total+info.Size()
		}
		return nil
	})
	if total > maxState {
		return nil, &Error{Message: fmt.Sprintf("The agent's own state has grown past %d MB.", maxState>>20)}
	}
	return stamps, err
}

// read returns the files, and whether they stayed as they were meanwhile.
func (s *state) read() (contents map[string][]byte, steady bool, err error) {
	before, err := s.list()
	if err != nil {
		return nil, false, err
	}
	contents = map[string][]byte{}
	for name, listed := range before {
		file, err := s.files.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, false, err
		}
		content := make([]byte, listed.size)
		n, _ := io.ReadFull(file, content) // The second listing shows a file that has shrunk.
		contents[name] = content[:n]
		_ = file.Close()
	}
	after, err := s.list()
	return contents, maps.Equal(before, after), err
}

// save stores the files once they are at rest and hold each of the markers.
func (s *state) save(ctx context.Context, markers []string) error {
	began := time.Now()
	for rereads := 0; ; {
		contents, steady, err := s.read()
		if err != nil {
			return err
		}
		complete := time.Since(began) > savePatience || holdsAll(contents, markers)
		if complete && (steady || rereads == mostRereads) {
			return s.commit(ctx, contents)
		}
		if complete {
			rereads++
		}
		if !sleep.For(ctx, savePoll) {
			return ctx.Err()
		}
	}
}

func holdsAll(contents map[string][]byte, markers []string) bool {
	files := slices.Collect(maps.Values(contents))
	for _, marker := range markers {
		if !slices.ContainsFunc(files, func(content []byte) bool { return bytes.Contains(content, []byte(marker)) }) {
			return false
		}
	}
	return true
}

func (s *state) commit(ctx context.Context, contents map[string][]byte) (err error) {
	editor, pieces := snapshot.NewEditor(s.store, s.id), map[string][][sha256.Size]byte{}
	for name, content := range contents {
		// An empty file has one empty piece.
		for n := 0; n == 0 || n*pieceSize < len(content); n++ {
			piece := content[n*pieceSize : min((n+1)*pieceSize, len(content))]
			hash := sha256.Sum256(piece)
			pieces[name] = append(pieces[name], hash)
			if n >= len(s.pieces[name]) || s.pieces[name][n] != hash {
				editor.SetFile(piecePath(name, n), 0o600, piece)
			}
		}
	}
	for name, old := range s.pieces {
		for n := len(pieces[name]); n < len(old); n++ {
			editor.Set(piecePath(name, n), nil)
		}
	}
	id, err := editor.Commit(ctx)
	if err == nil {
		s.id, s.pieces = id, pieces
	}
	return err
}

// Save stores the agent's state, once it holds the results of these calls.
func (a *Agent) Save(ctx context.Context, callIDs []string) (*harnessv1.AgentState, error) {
	var markers []string
	for _, id := range callIDs {
		marker, err := config.RuntimeValues{Call: id}.Fill(a.Runtime.SavedWhen)
		if err != nil {
			return nil, err
		}
		markers = append(markers, marker)
	}
	if err := a.state.save(ctx, markers); err != nil {
		return nil, err
	}
	a.waiting.mu.Lock()
	defer a.waiting.mu.Unlock()
	return &harnessv1.AgentState{Snapshot: a.state.id, SessionId: string(a.sessionID), Folder: a.Workspace.Path()}, nil
}
