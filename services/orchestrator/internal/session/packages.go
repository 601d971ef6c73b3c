package session

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// allowPackages adds to the packages that the session's commands may install, whichever session asked for them.
func (s *Session) allowPackages(packages []string) {
	if len(packages) == 0 {
		return
	}
	s.Workplace = proto.CloneOf(s.Workplace) // The original belongs to an event.
	s.Workplace.ApprovedPackages = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Workplace.ApprovedPackages, packages))))
}
