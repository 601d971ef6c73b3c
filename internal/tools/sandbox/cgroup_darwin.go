package sandbox

import (
	"os"
	"syscall"
)

// Only Linux has cgroups.
type cgroup struct{}

func newCgroup(Limits) (*cgroup, error) { return nil, nil }
func (*cgroup) files() []*os.File       { return nil }
func (*cgroup) ranOutOfMemory() bool    { return false }
func (*cgroup) remove()                 {}

func startIn(attributes *syscall.SysProcAttr, _ []*os.File) *syscall.SysProcAttr { return attributes }
