// Package pathname answers questions about a file from its slash-separated path alone.
package pathname

import "strings"

// Within reports whether path is folder or lies under it. Both must be clean.
func Within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}
