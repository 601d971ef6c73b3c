// Package repository moves files between a git repository on this machine and a Pi-Harness server.
//
// It is apart from the client because it runs git. It changes the working tree only when a follow-up moves the
// task's branch while that is checked out.
package repository

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/taskcommit"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// An Option adjusts how a repository is read.
type Option func(*options)

type options struct{ cacheDir string }

// WithCache names a private folder, which any number of repositories may share, that makes the next read quick.
func WithCache(dir string) Option { return func(o *options) { o.cacheDir = dir } }

func gather(given []Option) (o options) {
	for _, option := range given {
		option(&o)
	}
	return o
}

// Upload sends the working tree that dir is in, as it stands and less ignored files, and returns it as a task's source.
func Upload(ctx context.Context, client *piharness.Client, dir string, opts ...Option) (*harnessv1.Source, error) {
	source, err := checkout.Import(ctx, dir, client.BlobStore(), checkout.ImportOptions{CacheDir: gather(opts).cacheDir})
	if err != nil {
		return nil, err
	}
	source.Local = nil
	return source, nil
}

// WholeDiff is GetDiff with the changes of every page.
func WholeDiff(ctx context.Context, client *piharness.Client, request *harnessv1.GetDiffRequest) (*harnessv1.GetDiffResponse, error) {
	diff, err := client.Tasks.GetDiff(ctx, request)
	for err == nil && diff.GetNextPageToken() != "" {
		request = proto.CloneOf(request)
		request.PageToken = diff.GetNextPageToken()
		var page *harnessv1.GetDiffResponse
		page, err = client.Tasks.GetDiff(ctx, request)
		diff.Changes, diff.NextPageToken = append(diff.Changes, page.GetChanges()...), page.GetNextPageToken()
	}
	return diff, err
}

// WritePatch writes the diff that request names, of any size, as `git apply` takes it. After an error, out has only part.
// For a task that has not succeeded, those are files that no check has passed.
func WritePatch(ctx context.Context, client *piharness.Client, request *harnessv1.GetDiffRequest, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.Tasks.StreamPatch(ctx, request)
	for err == nil {
		var part *harnessv1.StreamPatchResponse
		if part, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			_, err = out.Write(part.GetData())
		}
	}
	return err
}

// Fetch puts a task's last delivered result on a branch of the repository that dir is in, and returns its name.
func Fetch(ctx context.Context, client *piharness.Client, task *harnessv1.Task, dir string) (string, error) {
	last := LastDelivered(task)
	if last == nil {
		return "", fmt.Errorf("task %s is %s and has no result", task.GetId(), task.GetState())
	}
	result, err := taskcommit.Describe(ctx, client, task, task.GetId(), last.GetSnapshot())
	if err != nil {
		return "", err
	}
	branch, err := checkout.Deliver(ctx, dir, client.BlobStore(), result)
	return branch.Name, err
}
