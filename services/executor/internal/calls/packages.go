package calls

import (
	"strings"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// newPackages ends an attempt whose command was refused packages that a person can approve. The attempt has had no
// effect, so the call is simply made again once they have.
type newPackages []string

func (p newPackages) Error() string {
	if len(p) == 1 {
		return "install the new package " + p[0] + ", with its dependencies"
	}
	return "install the new packages " + strings.Join(p, ", ") + ", with their dependencies"
}

func (p newPackages) ask() *executorv1.CallResponse {
	return &executorv1.CallResponse{Reply: &executorv1.CallResponse_Approval{Approval: p.Error()}, Packages: p}
}
