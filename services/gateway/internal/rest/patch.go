package rest

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const patchType = "text/x-diff"

// servePatch answers with the patch alone, of any size.
func servePatch(w http.ResponseWriter, r *http.Request, tasks harnessv1.TaskServiceClient, id string) {
	request := &harnessv1.GetDiffRequest{}
	if err := (strictQuery{}).Parse(request, r.URL.Query(), &utilities.DoubleArray{}); err != nil {
		WriteError(w, refuse.Invalid.Errorf("%v", err))
		return
	}
	request.Id = id
	var part *harnessv1.StreamPatchResponse
	stream, err := tasks.StreamPatch(AsCaller(r), request)
	if err == nil {
		part, err = stream.Recv()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", patchType)
	for control := http.NewResponseController(w); err == nil; {
		_ = control.SetWriteDeadline(time.Now().Add(stallLimit))
		_, err = w.Write(part.GetData())
		if err == nil {
			part, err = stream.Recv()
		}
	}
	if !errors.Is(err, io.EOF) {
		// Breaking the response off is all that tells part of a patch from the whole.
		panic(http.ErrAbortHandler)
	}
}
