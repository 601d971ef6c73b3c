package checkout

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// sortOut splits an index into the files that a checkout would write just as they are stored, and the other paths.
func sortOut(ctx context.Context, scratch git.Repo, index []indexEntry) (verbatim []snapshot.Object, others []string, err error) {
	paths := make([]string, len(index))
	for i, entry := range index {
		paths[i] = entry.path
	}
	config, err := scratch.Records(ctx, "config", "-z", "--type=bool-or-str", "--get-regexp", `^core\.(autocrlf|eol)$`)
	if err != nil && git.ExitCode(err) != 1 {
		return nil, nil, err
	}
	if slices.ContainsFunc(config, func(record string) bool {
		return record == "core.autocrlf\ntrue" || strings.EqualFold(record, "core.eol\ncrlf")
	}) {
		return nil, paths, nil
	}
	attributes, err := scratch.Feed(ctx, git.Join(paths), "check-attr", "--cached", "--all", "-z", "--stdin")
	if err != nil {
		return nil, nil, err
	}
	converted := map[string]bool{}
	for record := range slices.Chunk(git.Split(attributes), 3) {
		path, name, value := record[0], record[1], record[2]
		if slices.Contains([]string{"filter", "ident", "working-tree-encoding", "eol"}, name) && value != "unset" && name+"="+value != "eol=lf" {
			converted[path] = true
		}
	}
	for _, entry := range index {
		if converted[entry.path] || !strings.HasPrefix(entry.mode, "100") {
			others = append(others, entry.path)
		} else {
			verbatim = append(verbatim, snapshot.Object{Path: entry.path, ID: entry.object, Executable: entry.mode == "100755"})
		}
	}
	return verbatim, others, nil
}

// requireFilters makes a filter's failure an error, where git would write the file undecoded. An LFS pointer will do.
func requireFilters(ctx context.Context, scratch git.Repo) (git.Repo, error) {
	keys, err := scratch.Records(ctx, "config", "-z", "--name-only", "--get-regexp", `^filter\..*\.(smudge|process)$`, ".")
	if err != nil && git.ExitCode(err) != 1 {
		return scratch, err
	}
	for _, key := range keys {
		if filter := key[:strings.LastIndexByte(key, '.')]; filter != "filter.lfs" {
			scratch = scratch.WithConfig(filter + ".required=true")
		}
	}
	return scratch, nil
}

// readObjects is a snapshot.ReadObjects.
func (r repository) readObjects(ctx context.Context, objects []snapshot.Object, take func(int, int64, io.Reader) error) error {
	var ids strings.Builder
	for _, object := range objects {
		ids.WriteString(object.ID + "\n")
	}
	output, input := io.Pipe()
	ended := make(chan error)
	go func() {
		err := r.Pipe(ctx, strings.NewReader(ids.String()), input, "cat-file", "--batch=%(objectsize)", "--buffer")
		_ = input.CloseWithError(err)
		ended <- err
	}()
	err := takeBatch(bufio.NewReaderSize(output, 64<<10), objects, take)
	_ = output.Close()
	return cmp.Or(err, <-ended)
}

// takeBatch reads, for each object, a line with its size, its content and a newline.
func takeBatch(batch *bufio.Reader, objects []snapshot.Object, take func(int, int64, io.Reader) error) error {
	for i, object := range objects {
		line, err := batch.ReadString('\n')
		if err != nil {
			return err
		}
		size, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
		if err != nil {
			return fmt.Errorf("the repository lacks the content of %s (%s): run `git fsck`, or clone it again", snapshot.QuotePath(object.Path), object.ID)
		}
		if err := take(i, size, io.LimitReader(batch, size)); err != nil {
			return err
		}
		if _, err := batch.Discard(1); err != nil {
			return err
		}
	}
	return nil
}
