package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
)

// Editor makes a snapshot from a parent and a series of edits, at the cost of the folders on the edited paths.
// Later edits win. Folders are made as needed, in place of whatever is in the way. Commit reports any error.
type Editor struct {
	store  Store
	parent string
	root   edit
	err    error
}

type edit struct {
	// replace discards the parent's entry in favour of entry, which is nil for a removal.
	replace bool
	entry   *Entry
	content []byte // Of an entry that is not stored yet.
	// folderMode, if set, makes this a folder.
	folderMode *uint32
	// prune removes this folder if it ends up empty.
	prune    bool
	children map[string]*edit
}

// NewEditor starts from the snapshot parent.
func NewEditor(store Store, parent string) *Editor { return &Editor{store: store, parent: parent} }

func (e *Editor) at(path string, prune bool) *edit {
	names, err := splitPath(path)
	if err != nil {
		e.err = cmp.Or(e.err, err)
		return &edit{}
	}
	node := &e.root
	for _, name := range names {
		node.prune = node.prune || prune
		if node.children == nil {
			node.children = map[string]*edit{}
		}
		if node.children[name] == nil {
			node.children[name] = &edit{}
		}
		node = node.children[name]
	}
	return node
}

// SetFile puts a file at path. The editor keeps content, which must not be modified afterwards.
func (e *Editor) SetFile(path string, mode fs.FileMode, content []byte) {
	*e.at(path, false) = edit{replace: true, entry: &Entry{Kind: File, Mode: uint32(mode.Perm())}, content: content}
}

// Set puts at path an entry from any snapshot of the same store, under the path's name. Nil removes the path, and
// with it the folders that this leaves empty, as git would.
func (e *Editor) Set(path string, entry *Entry) {
	*e.at(path, entry == nil) = edit{replace: true, entry: entry}
}

// Apply sets the new side of each change. Removals go first, since a file may take the place of a folder or the other
// way round.
func (e *Editor) Apply(changes []Change) {
	for _, removals := range []bool{true, false} {
		for _, change := range changes {
			if (change.New == nil) == removals {
				e.Set(change.Path, change.New)
			}
		}
	}
}

// MakeFolder makes path a folder with that mode. A folder that is already there keeps its content.
func (e *Editor) MakeFolder(path string, mode fs.FileMode) {
	e.at(path, false).folderMode = new(uint32(mode.Perm()))
}

// Remove removes path and all under it, if it is there.
func (e *Editor) Remove(path string) { *e.at(path, false) = edit{replace: true} }

// Commit returns the edited snapshot once it is durable.
func (e *Editor) Commit(ctx context.Context) (string, error) {
	root, err := rootOf(e.parent)
	if err := cmp.Or(e.err, err); err != nil {
		return "", err
	}
	if len(e.root.children) == 0 {
		return e.parent, nil
	}
	w := &writer{store: cached(e.store)}
	entries, err := e.root.applyInside(ctx, w, root)
	if err != nil {
		return "", err
	}
	return w.finish(ctx, entries)
}

func (e *edit) applyInside(ctx context.Context, w *writer, folder *Entry) ([]*Entry, error) {
	entries, err := w.store.entries(ctx, folder)
	if err != nil {
		return nil, err
	}
	edited := make(map[string]*Entry, len(e.children))
	for name, child := range e.children {
		edited[name], err = child.apply(ctx, w, name, find(entries, name))
		if err != nil {
			return nil, err
		}
	}
	return overlaid(entries, edited), nil
}

func (e *edit) apply(ctx context.Context, w *writer, name string, entry *Entry) (_ *Entry, err error) {
	switch {
	case e.content != nil:
		entry, err = w.file(ctx, name, e.entry.Mode, e.content)
		if err != nil {
			return nil, err
		}
	case e.entry != nil:
		entry = copyEntry(e.entry, name, e.entry.Mode)
		if problem := problemWith(entry); problem != "" {
			return nil, fmt.Errorf("%w: the entry %.80q %s", ErrInvalid, name, problem)
		}
	case e.replace:
		entry = nil
	}
	if len(e.children) == 0 && e.folderMode == nil {
		return entry, nil
	}
	entries, err := e.applyInside(ctx, w, entry)
	if err != nil {
		return nil, err
	}
	mode := uint32(0o755)
	switch {
	case e.folderMode != nil:
		mode = *e.folderMode
	case len(entries) == 0 && !isFolder(entry):
		return entry, nil
	case len(entries) == 0 && e.prune:
		return nil, nil
	case isFolder(entry):
		mode = entry.Mode
	}
	return w.folder(ctx, name, mode, entries)
}
