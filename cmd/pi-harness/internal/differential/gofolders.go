package differential

import (
	"bytes"
	"path"
	"runtime"
	"slices"
	"unicode"

	"golang.org/x/sync/errgroup"
)

type goFile struct {
	path   string
	source []byte
}

// goFolders holds the files that have not been parsed yet. A folder is parsed whole, since its files share their names.
type goFolders map[string][]goFile

// lazyGoSymbols parses the folders of the changed paths, and any other only once it may select one of the keys.
func lazyGoSymbols(files []goFile, changed []string) sharedSymbols {
	folders := goFolders{}
	for _, file := range files {
		folders[path.Dir(file.path)] = append(folders[path.Dir(file.path)], file)
	}
	return func(keys map[string]bool) []symbol {
		var wanted []goFile
		for _, name := range changed {
			wanted = append(wanted, folders.take(path.Dir(name))...)
		}
		for folder, files := range folders {
			if len(keys) > 0 && slices.ContainsFunc(files, func(file goFile) bool { return maySelect(file.source, keys) }) {
				wanted = append(wanted, folders.take(folder)...)
			}
		}
		return parseGo(wanted, false)
	}
}

func (f goFolders) take(folder string) []goFile {
	defer delete(f, folder)
	return f[folder]
}

// maySelect reports whether a dot and the name after it are among the keys. It errs towards yes.
func maySelect(source []byte, keys map[string]bool) bool {
	key := []byte(".")
	for {
		_, rest, found := bytes.Cut(source, []byte("."))
		if !found {
			return false
		}
		name := skipSpaceAndComments(rest)
		if end := bytes.IndexFunc(name, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }); end >= 0 {
			name = name[:end]
		}
		key, source = append(key[:1], name...), rest
		if keys[string(key)] {
			return true
		}
	}
}

func skipSpaceAndComments(source []byte) []byte {
	for {
		switch source = bytes.TrimLeft(source, " \t\r\n"); {
		case bytes.HasPrefix(source, []byte("//")):
			_, source, _ = bytes.Cut(source, []byte("\n"))
		case bytes.HasPrefix(source, []byte("/*")):
			_, source, _ = bytes.Cut(source[2:], []byte("*/"))
		default:
			return source
		}
	}
}

func parseGo(files []goFile, withHashes bool) []symbol {
	symbols := make([][]symbol, len(files))
	var parsers errgroup.Group
	parsers.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range files {
		parsers.Go(func() error {
			symbols[i] = goSymbols(file.path, file.source, withHashes)
			return nil
		})
	}
	_ = parsers.Wait() // None fails.
	return slices.Concat(symbols...)
}
