// Package repomap draws a short map of a repository, which saves an agent its first request.
package repomap

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// These keep the map near 500 tokens, and its cost small, however large the repository is.
const (
	mostBytes   = 2000
	mostFolders = 40
	// A long list of names is cut, so that one folder cannot fill the map.
	mostLineBytes = 500
)

// Of lists the folders' contents, shallowest first, one folder a line. It is empty for an empty tree.
func Of(files fs.FS) string {
	var lines []string
	size, queue := 0, []string{"."}
	for ; len(queue) > 0 && len(lines) < mostFolders; queue = queue[1:] {
		line, folders := describe(files, queue[0])
		if size += len(line); size > mostBytes {
			break
		}
		if line != "" {
			lines = append(lines, line)
		}
		queue = append(queue, folders...)
	}
	if len(lines) == 0 {
		return ""
	}
	heading := "The repository's files when the task began"
	if len(queue) > 0 {
		heading += ", less the deeper folders"
	}
	return heading + ":\n" + strings.Join(lines, "\n")
}

// describe returns a folder's line, and the folders in it that are worth a line of their own.
func describe(files fs.FS, dir string) (line string, folders []string) {
	entries, _ := fs.ReadDir(files, dir) // A folder that cannot be read is left out.
	// A chain such as src/main/java/org/acme takes one line.
	if len(entries) == 1 && entries[0].IsDir() && entries[0].Name() != ".git" && dir != "." {
		return describe(files, path.Join(dir, entries[0].Name()))
	}
	var folderNames, fileNames []string
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ".git":
		case entry.IsDir():
			folderNames = append(folderNames, name+"/")
			if !strings.HasPrefix(name, ".") && name != "node_modules" && name != "vendor" {
				folders = append(folders, path.Join(dir, name))
			}
		default:
			fileNames = append(fileNames, name)
		}
	}
	names := append(folderNames, fileNames...)
	if len(names) == 0 {
		return "", nil
	}
	line = shown(dir+"/") + ":"
	for i, name := range names {
		if len(line)+len(name) > mostLineBytes {
			return line + fmt.Sprintf(" and %d more", len(names)-i), folders
		}
		line += " " + shown(name)
	}
	return line, folders
}

// shown quotes a name that would otherwise read as two, or as a line of the prompt.
func shown(name string) string {
	quoted := fmt.Sprintf("%q", name)
	if quoted[1:len(quoted)-1] != name || strings.Contains(name, " ") {
		return quoted
	}
	return name
}
