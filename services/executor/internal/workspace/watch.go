package workspace

import "context"

// Watch starts to watch files of the workspace. The function that it returns stops, and lists those that were opened.
func (w *Workspace) Watch(ctx context.Context, paths []string) (opened func() []string, err error) {
	err = w.locked(func() error {
		if err := w.materialize(ctx); err != nil {
			return err
		}
		opened, err = WatchFolder(w.files(), paths)
		return err
	})
	return opened, err
}
