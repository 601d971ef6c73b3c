package api

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// contextLines is git's default.
const contextLines = 3

func (t *tasks) GetFileDiff(ctx context.Context, request *harnessv1.GetFileDiffRequest) (*harnessv1.GetFileDiffResponse, error) {
	if _, err := t.get(ctx, request.GetId()); err != nil {
		return nil, err
	}
	files := t.files(ctx)
	before, after, err := snapshot.Sides(ctx, files, request.GetBaseSnapshot(), request.GetSnapshot(), request.GetOldPath(), request.GetPath())
	if err != nil {
		return nil, err
	}
	if before == nil && after == nil {
		return nil, refuse.NotFound.Errorf("neither snapshot has a file %.200q: give the path of one of the diff's changes", request.GetPath())
	}
	around := contextLines
	if request.GetWholeFile() {
		around = snapshot.WholeFile
	}
	diff := &harnessv1.GetFileDiffResponse{}
	diff.Hunks, diff.Binary, err = snapshot.Hunks(ctx, files, before, after, around)
	if errors.Is(err, snapshot.ErrTooLarge) || proto.Size(diff) > maxPatch {
		return &harnessv1.GetFileDiffResponse{HunksOmitted: true}, nil
	}
	return diff, err
}
