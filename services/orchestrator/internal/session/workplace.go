package session

import (
	"slices"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// allowPackages adds to the packages that the session's commands may install, whichever session asked for them.
func (s *Session) allowPackages(packages []string) {
	if len(packages) == 0 {
		return
	}
	s.Workplace = proto.CloneOf(s.Workplace) // The original belongs to an event.
	s.Workplace.ApprovedPackages = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Workplace.ApprovedPackages, packages))))
}

// newsIn returns the parts of a later assignment's workplace that can change, or nil: the approved packages, and the
// starting tree if a sync has moved it.
func (s *Session) newsIn(workplace *harnessv1.Workplace) *harnessv1.Workplace {
	news := &harnessv1.Workplace{ApprovedPackages: workplace.GetApprovedPackages()}
	if workplace.GetBaseSnapshot() != s.Workplace.GetBaseSnapshot() {
		news.BaseSnapshot = workplace.GetBaseSnapshot()
	}
	if proto.Size(news) == 0 {
		return nil
	}
	return news
}

func (s *Session) applyNews(news *harnessv1.Workplace) {
	s.allowPackages(news.GetApprovedPackages())
	if news.GetBaseSnapshot() != "" {
		s.Workplace = proto.CloneOf(s.Workplace)
		s.Workplace.BaseSnapshot = news.GetBaseSnapshot()
	}
}
