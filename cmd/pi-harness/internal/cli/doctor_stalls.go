package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/platform/disk"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// stalls fails a check for each fault that the server says is holding tasks up.
func (e *examination) stalls(about *harnessv1.GetServerResponse) {
	for _, stall := range about.GetStalls() {
		e.note("stall", "", errors.New(strings.TrimSpace(stall.GetMessage()+"\n"+stall.GetDetail())))
	}
}

// checkDataFolder works with no server, since a full disk may be why there is none.
func checkDataFolder(home local.Home) error {
	if disk.IsFull(string(home)) {
		return fmt.Errorf("the disk that holds %s is full: free some space on it", home)
	}
	return home.Create()
}
