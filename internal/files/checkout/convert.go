package checkout

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// conversions are the settings by which git changes a file as it checks it out.
type conversions map[string]string

func readConversions(ctx context.Context, repo git.Repo) (conversions, error) {
	records, err := repo.Records(ctx, "config", "-z", "--get-regexp", `^(core\.(autocrlf|eol)|filter\..*\.(smudge|process))$`)
	if err != nil && git.ExitCode(err) != 1 {
		return nil, err
	}
	c := conversions{}
	for _, record := range records {
		key, value, hasValue := strings.Cut(record, "\n")
		if !hasValue {
			value = "true"
		}
		c[key] = value
	}
	return c, nil
}

// mayWriteCRLF reports whether a file with no eol attribute may get other line endings.
func (c conversions) mayWriteCRLF() bool {
	off := []string{"", "false", "no", "off", "0", "input"}
	return !slices.Contains(off, strings.ToLower(c["core.autocrlf"])) || strings.EqualFold(c["core.eol"], "crlf")
}

// requireFilters makes a filter's failure an error, where git would write the file undecoded. An LFS pointer will do.
func (c conversions) requireFilters(repo git.Repo) git.Repo {
	for key, command := range c {
		if filter := key[:strings.LastIndexByte(key, '.')]; filter != "core" && filter != "filter.lfs" && command != "" {
			repo = repo.WithConfig(filter + ".required=true")
		}
	}
	return repo
}

// sortedIndex has an index's paths by what a checkout does to them.
type sortedIndex struct {
	// verbatim are written just as they are stored.
	verbatim []snapshot.Object
	// lineEndings may get CRLF, and no other change. Their IDs include all that decides it.
	lineEndings []snapshot.Object
	others      []string
}

func (c conversions) sortOut(ctx context.Context, scratch git.Repo, index []indexEntry) (sorted sortedIndex, err error) {
	paths := make([]string, len(index))
	for i, entry := range index {
		paths[i] = entry.path
	}
	attributes, err := scratch.Feed(ctx, git.Join(paths), "check-attr", "--cached", "--all", "-z", "--stdin")
	if err != nil {
		return sorted, err
	}
	filtered, hasEOL, textRules := map[string]bool{}, map[string]bool{}, map[string]string{}
	for record := range slices.Chunk(git.Split(attributes), 3) {
		switch path, name, value := record[0], record[1], record[2]; name {
		case "filter", "ident", "working-tree-encoding":
			filtered[path] = filtered[path] || value != "unset"
		case "eol", "text", "crlf":
			textRules[path] += " " + name + "=" + value
			hasEOL[path] = hasEOL[path] || name == "eol" && value != "unset" && value != "lf"
		}
	}
	crlf := c.mayWriteCRLF()
	for _, entry := range index {
		object := snapshot.Object{Path: entry.path, ID: entry.object, Executable: entry.mode == "100755"}
		switch {
		case filtered[entry.path] || !strings.HasPrefix(entry.mode, "100"):
			sorted.others = append(sorted.others, entry.path)
		case crlf || hasEOL[entry.path]:
			object.ID = digest(entry.object, c["core.autocrlf"], c["core.eol"], textRules[entry.path])
			sorted.lineEndings = append(sorted.lineEndings, object)
		default:
			sorted.verbatim = append(sorted.verbatim, object)
		}
	}
	return sorted, nil
}

// checkOutPaths writes files of scratch's index to a folder in its working tree.
func checkOutPaths(ctx context.Context, scratch git.Repo, folder string, paths []string) error {
	_, err := scratch.WithConfig("checkout.workers=0").Feed(ctx, git.Join(paths), "checkout-index", "--prefix="+folder+"/", "-z", "--stdin")
	return err
}

// readCheckedOut returns a reader of the files in scratch's index, as a checkout writes them.
func readCheckedOut(scratch git.Repo) snapshot.ReadObjects {
	return func(ctx context.Context, objects []snapshot.Object, take func(int, int64, io.Reader) error) error {
		folder, err := os.MkdirTemp(scratch.Dir, checkoutFolder)
		if err != nil {
			return err
		}
		paths := make([]string, len(objects))
		for i, object := range objects {
			paths[i] = object.Path
		}
		err = checkOutPaths(ctx, scratch, filepath.Base(folder), paths)
		for i := 0; i < len(paths) && err == nil; i++ {
			err = takeFile(filepath.Join(folder, paths[i]), i, take)
		}
		return err
	}
}

func takeFile(path string, i int, take func(int, int64, io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return take(i, info.Size(), file)
}
