// Package repomap draws a short map of a repository, which saves an agent its first request.
package repomap

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// These keep the map near 500 tokens, and its cost small, however large the repository is.
const (
	mostBytes   = 2000
	mostFolders = 40
	// A long list of names is cut, so that one folder cannot fill the map.
	mostLineBytes = 500
	// A file of this size is marked, so that an agent searches it instead of reading it whole.
	longFileBytes = 20 << 10
	// Among this many folders, two in a row with the same contents stand for the rest, as translations do.
	manyFolders = 8
)

// Of lists the folders' contents, shallowest first, one folder a line. It is empty for an empty tree.
func Of(files fs.FS) string {
	var lines []string
	var previous listing
	size, queue, partial := 0, []string{"."}, false
	for ; len(queue) > 0 && len(lines) < mostFolders; queue = queue[1:] {
		folder := list(files, queue[0])
		if alike := folder.alikeIn(queue, previous); alike >= manyFolders {
			queue, partial = queue[alike-1:], true
			continue
		}
		line := folder.line()
		if size += len(line); size > mostBytes {
			break
		}
		if line != "" {
			lines = append(lines, line)
		}
		queue, previous = append(queue, folder.folders...), folder
	}
	if len(lines) == 0 {
		return ""
	}
	heading := "The repository's files when the task began"
	if partial || len(queue) > 0 {
		heading += ", less the deeper folders"
	}
	return heading + ":\n" + strings.Join(lines, "\n")
}

// A listing is one folder's contents.
type listing struct {
	// dir is the folder that is listed: the one that was asked for, or the end of a chain that starts there.
	dir, parent string
	names       []string
	// folders are those in it that are worth a line of their own.
	folders []string
}

func list(files fs.FS, dir string) listing {
	l := listing{dir: dir, parent: path.Dir(dir)}
	entries, _ := fs.ReadDir(files, dir) // A folder that cannot be read is left out.
	// A chain such as src/main/java/org/acme takes one line.
	for len(entries) == 1 && entries[0].IsDir() && entries[0].Name() != ".git" && dir != "." {
		l.dir = path.Join(l.dir, entries[0].Name())
		entries, _ = fs.ReadDir(files, l.dir)
	}
	var fileNames []string
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ".git":
		case entry.IsDir():
			l.names = append(l.names, shown(name+"/"))
			if !strings.HasPrefix(name, ".") && name != "node_modules" && name != "vendor" {
				l.folders = append(l.folders, path.Join(l.dir, name))
			}
		default:
			fileNames = append(fileNames, shown(name))
			if info, err := entry.Info(); err == nil && info.Size() >= longFileBytes {
				fileNames[len(fileNames)-1] += fmt.Sprintf("(%dKB)", info.Size()>>10)
			}
		}
	}
	l.names = append(l.names, fileNames...)
	return l
}

// alikeIn counts the folder and its siblings at the head of the queue, if it holds the same as the sibling before it.
func (l listing) alikeIn(queue []string, previous listing) (count int) {
	// A size is no part of a name.
	sameName := func(a, b string) bool { return strings.Split(a, "(")[0] == strings.Split(b, "(")[0] }
	if l.parent == "." || l.parent != previous.parent || !slices.EqualFunc(l.names, previous.names, sameName) {
		return 0
	}
	for count < len(queue) && path.Dir(queue[count]) == l.parent {
		count++
	}
	return count
}

func (l listing) line() string {
	if len(l.names) == 0 {
		return ""
	}
	line := shown(l.dir+"/") + ":"
	for i, name := range l.names {
		if len(line)+len(name) > mostLineBytes {
			return line + fmt.Sprintf(" and %d more", len(l.names)-i)
		}
		line += " " + name
	}
	return line
}

// shown quotes a name that would otherwise read as two, or as a line of the prompt.
func shown(name string) string {
	quoted := fmt.Sprintf("%q", name)
	if quoted[1:len(quoted)-1] != name || strings.Contains(name, " ") {
		return quoted
	}
	return name
}
