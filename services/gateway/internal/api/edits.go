package api

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

func checkEdits(task *harnessv1.Task, request *harnessv1.SteerTaskRequest) error {
	size := 0
	for _, edits := range request.GetEdits() {
		size += proto.Size(edits)
		switch {
		case !task.GetSpec().GetInteractive() || request.GetText() == "":
			return refuse.Invalid.Errorf("edits go with a message to an interactive task")
		case edits.GetId() == "" || !isSnapshot(edits.GetBefore()) || !isSnapshot(edits.GetAfter()):
			return refuse.Invalid.Errorf("edits need an id, and the ids of the snapshots before and after them")
		}
	}
	return cmp.Or(checkSize("edits", len(request.GetEdits()), maxList, "entries"), checkSize("edits", size, maxSpec, "bytes"))
}

// isSnapshot also takes the id of the empty snapshot.
func isSnapshot(id string) bool { return snapshotID().FindString(id) == id }
