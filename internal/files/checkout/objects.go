package checkout

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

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
