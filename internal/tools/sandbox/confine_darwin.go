package sandbox

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	descriptorFolder = "/dev/fd"
	adoptsOrphans    = false
	waitAll          = 0
)

var platformTiers = []Tier{Seatbelt}

func executable() (string, error) { return os.Executable() }

func keeperAttributes(Tier, bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func commandAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func (k *keeper) isolate(bool) error {
	if k.spec.Tier != Seatbelt && k.spec.Tier != None {
		return fmt.Errorf("the %s tier does not exist on macOS", k.spec.Tier)
	}
	return nil
}

// Only Linux has namespaces, and with them keepers that serve one Box after another.
type isolation struct{}

func (k *keeper) createNamespaces() error { return nil }
func (k *keeper) removeNamespaces() error { return errors.ErrUnsupported }
func (View) identity() string             { return "" }
func threadID() int                       { return 0 }

func (k *keeper) inheritedFiles() []uintptr { return nil }
func (k *keeper) cleanUp()                  {}

// listen takes any free port, since the loopback is the host's.
func (k *keeper) listen(int) (*os.File, int, error) { return listenOnLoopback(0) }

// confine has nothing to do: Seatbelt is applied to each command, by wrap.
func (k *keeper) confine(mode) error { return nil }

func (k *keeper) wrap(args []string, readOnly bool) []string {
	if k.spec.Tier == None {
		return args
	}
	return append(seatbeltCommand(k.spec, readOnly), args...)
}

// processTable has no figures for CPU or memory, which macOS gives only through libproc.
func processTable() []process {
	rows, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	table := make([]process, len(rows))
	for i, row := range rows {
		table[i] = process{pid: int(row.Proc.P_pid), parent: int(row.Eproc.Ppid), group: int(row.Eproc.Pgid)}
	}
	return table
}

func (p process) memoryShare() int64 { return p.resident }
