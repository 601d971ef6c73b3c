package workspace

import "os"

func (*folder) openDirect(string, int) *os.File { return nil }
