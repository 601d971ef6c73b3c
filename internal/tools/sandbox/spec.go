package sandbox

import (
	"fmt"
	"io"
	"time"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

// Spec describes a Box.
type Spec struct {
	Tier Tier
	// Owner names whose commands run here. A Pool shares no keeper between owners.
	Owner string
	// Dir is where commands start, as they see it. A read-only command can write nothing under it.
	Dir    string
	View   View
	Mounts []Mount
	// SharedNetwork gives commands the host's network in the tiers without namespaces.
	SharedNetwork bool
	// HostPorts are closed to commands in the Seatbelt tier. Start fills them in.
	HostPorts []hostPort
	// SharedMemory is a folder that stands in for /dev/shm in the Landlock tier. It must be under no Mount.
	SharedMemory string
	Limits       Limits
}

// View is the part of the host that commands may read.
type View struct {
	Read []string
	// Hidden paths are cut out of the Read paths above them.
	Hidden []string
}

// Mount gives commands a folder.
type Mount struct {
	Source string
	// Target is where commands see it. Only the Namespaces tier can make it differ from Source.
	Target   string
	ReadOnly bool
	// Upper receives the writes, so that Source is never changed. Work is an empty folder beside it.
	// Both need the Namespaces tier.
	Upper, Work string
	// Optional skips the mount unless Target's parent is there already, and reached through no symlink.
	// It also skips a mount that would cover files, as when a command has removed the folder and made it anew.
	Optional bool
}

// Limits bound one command with all its processes. Zero means no limit.
type Limits struct {
	CPU       time.Duration
	Memory    int64
	Processes int
	Output    int64
	Disk      int64
}

// Command is one call.
type Command struct {
	// Args[0] is the program's absolute path.
	Args []string
	// Env is the command's whole environment.
	Env   []string
	Stdin io.Reader
	// Output gets stdout, and stderr too unless Stderr is set.
	Output, Stderr io.Writer
	ReadOnly       bool
	Timeout        time.Duration
	// Service marks a command that runs for as long as its context: totals of CPU and output do not bound it.
	Service bool
	// DiskUsed is asked now and then, and compared with Limits.Disk.
	DiskUsed func() int64
}

// Limit names what ended a command.
type Limit string

// The limits.
const (
	LimitTime      Limit = "time"
	LimitCPU       Limit = "cpu"
	LimitMemory    Limit = "memory"
	LimitProcesses Limit = "processes"
	LimitOutput    Limit = "output"
	LimitDisk      Limit = "disk"
)

// Result is how a command ended.
type Result struct {
	// ExitCode is 128+N for signal N, and never 0 for a command that was killed.
	ExitCode int
	Limit    Limit
	// Note explains a limit, a signal or a refusal, in words for the model.
	Note string
	// NewPackages lists those that it was refused because no one has approved them, as "npm:left-pad".
	NewPackages []string
	// Reached says that it got through to a granted host, and Unanswered that a request such as a POST had no reply.
	Reached, Unanswered bool
	// MadeLinks says that it tried to make a hard link. Only the Landlock tier can tell.
	MadeLinks bool
}

// OK reports whether the command succeeded.
func (r Result) OK() bool { return r.ExitCode == 0 }

func (l Limits) explain(limit Limit, timeout time.Duration) string {
	return "The command was killed because it " + map[Limit]string{
		LimitTime:      fmt.Sprintf("ran for longer than its time limit of %s.", timeout),
		LimitCPU:       fmt.Sprintf("used more than %s of CPU time (sandbox.cpu).", l.CPU),
		LimitMemory:    fmt.Sprintf("used more than %d MB of memory (sandbox.memory_mb).", l.Memory>>20),
		LimitProcesses: fmt.Sprintf("had more than %d processes (sandbox.processes).", l.Processes),
		LimitOutput:    fmt.Sprintf("printed more than %d MB (sandbox.output_mb).", l.Output>>20),
		LimitDisk:      fmt.Sprintf("filled more than %d MB of disk (sandbox.workspace_mb).", l.Disk>>20),
	}[limit]
}

// writable returns the folders that a command may change, in the tiers without mounts.
func (s Spec) writable(readOnly bool) []string {
	var folders []string
	for _, m := range s.Mounts {
		if !m.ReadOnly && (!readOnly || !pathname.Within(m.Source, s.Dir)) {
			folders = append(folders, m.Source)
		}
	}
	return folders
}
