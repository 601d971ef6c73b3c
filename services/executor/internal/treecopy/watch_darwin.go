package treecopy

// Only Linux has inotify.
type watch struct{}

func startWatch(string, []string) *watch { return nil }
func (*watch) read() ([]string, bool)    { return nil, false }
func (*watch) stop()                     {}
